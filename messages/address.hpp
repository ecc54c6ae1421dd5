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

/// Reads HOST:PORT, with an IPv6 host in brackets. Links are not authenticated, so it refuses any
/// host but loopback.
Address parse_address(std::string_view text);

}  // namespace troupe
