#pragma once

#include "models/jinja/syntax/tree.hpp"

namespace troupe::jinja {

/// Parses a template. After a failure, `line` is the line at fault.
Body parse(std::string_view source, int& line);

}  // namespace troupe::jinja
