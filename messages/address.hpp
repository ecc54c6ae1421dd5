#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace troupe {

/// Where a node listens.
struct Address {
  std::string host;
  std::uint16_t port = 0;

  std::string text() const;
  bool operator==(const Address&) const = default;
};

/// The host that stands for every address of this machine, IPv4 and IPv6.
constexpr const char* every_interface = "::";

/// Reads HOST:PORT. The host is a name, an IPv4 address, or an IPv6 address in brackets.
Address parse_address(std::string_view text);

}  // namespace troupe
