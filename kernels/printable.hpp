#pragma once

#include <fmt/core.h>

#include <string>

namespace troupe {

/// Spells out control characters, so that a name from a file or a peer cannot forge a line of a log
/// or command a terminal.
inline std::string printable(std::string_view text) {
  std::string result;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    result +=
        byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, character);
  }
  return result;
}

}  // namespace troupe
