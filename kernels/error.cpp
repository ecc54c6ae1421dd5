#include "kernels/error.hpp"

namespace troupe {

void throw_formatted(fmt::string_view format, fmt::format_args arguments) {
  throw Error(fmt::vformat(format, arguments));
}

void warn(std::string_view text) {
  std::fputs(fmt::format("troupe: {}\n", text).c_str(), stderr);
}

}  // namespace troupe
