#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace troupe {

/// The indices from `begin` up to, but without, `end`.
struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

inline Range overlap(Range one, Range other) {
  const std::uint64_t begin = std::max(one.begin, other.begin);
  return {begin, std::max(begin, std::min(one.end, other.end))};
}

/// How ranks share one tensor.
struct Slicing {
  /// The index of the axis that is cut. Nothing if every rank has all of the tensor.
  std::optional<std::size_t> dimension;
  /// Each rank's part of that axis. Two parts are the same or do not overlap.
  std::vector<Range> ranges;
};

}  // namespace troupe
