#pragma once

#include <array>
#include <string>
#include <string_view>

namespace troupe {

/// The secret that every process of a cluster holds.
struct ClusterKey {
  std::array<unsigned char, 32> bytes{};
};

ClusterKey random_key();

/// One line: `troupe-key-v1:`, the key in hex, a colon, and the first 4 bytes of its SHA-256.
std::string format_key(const ClusterKey& key);

/// Ignores a byte-order mark, letter case and white space. An error never quotes the text.
ClusterKey parse_key(std::string_view text);

}  // namespace troupe
