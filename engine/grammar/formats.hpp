#pragma once

#include <string>
#include <string_view>

namespace troupe::grammar {

/// A pattern that only texts of a format match. It is empty for a name that is only an annotation.
/// An Error's text continues a sentence whose subject is the keyword.
std::string format_pattern(std::string_view name);

}  // namespace troupe::grammar
