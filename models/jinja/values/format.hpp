#pragma once

#include "models/jinja/values/value.hpp"

namespace troupe::jinja {

/// Python's `pattern % values`.
Text format_percent(std::string_view pattern, const Value& values);

/// Python's `pattern.format(...)`.
Text format_braces(std::string_view pattern, const Arguments& arguments);

/// `fill` as often as `count` says, which may be negative.
Text padding(std::string_view fill, std::int64_t count);

}  // namespace troupe::jinja
