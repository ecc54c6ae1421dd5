#pragma once

#include <fmt/core.h>

#include <stdexcept>

namespace troupe {

/// A failure whose text is for the user: it names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void throw_formatted(fmt::string_view format, fmt::format_args arguments);

/// Throws an Error with a formatted text.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw_formatted(format, fmt::make_format_args(arguments...));
}

/// Tells the user, on stderr, of something that costs speed but is no failure.
void warn(std::string_view text);

}  // namespace troupe
