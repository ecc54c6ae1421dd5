#pragma once

// What each end of a link sends first: a Hello, and in answer to the other's Hello a Join. Numbers
// are little-endian.

#include <array>
#include <bit>
#include <cstdint>

namespace troupe {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t greeting_bytes = 32;

using ProcessId = std::array<std::uint8_t, 16>;

/// Its size and first two fields must never change, so that any two versions can name each other.
struct Hello {
  std::array<char, 4> mark{'T', 'R', 'P', 'H'};
  std::uint32_t version = 0;
  std::uint64_t timeout_ms = 0;
  ProcessId process{};
};

/// All links between two processes form one session, which ends when any of them does. One end may
/// miss that, so each numbers its sessions, upwards from 1, and a new link compares the numbers.
struct Join {
  std::array<char, 8> mark{'T', 'R', 'P', 'J'};
  std::uint64_t own_session = 0;
  /// The receiver's number as the sender knows it, or 0.
  std::uint64_t peer_session = 0;
  /// The actor that the sender publishes, or 0.
  std::uint64_t actor = 0;
};

static_assert(sizeof(Hello) == greeting_bytes && sizeof(Join) == greeting_bytes);

}  // namespace troupe
