#pragma once

#include <cstddef>

namespace troupe {

constexpr std::size_t ceil_div(std::size_t value, std::size_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::size_t round_up(std::size_t value, std::size_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Where part `part` starts when `total` items are cut into `parts` nearly equal parts.
constexpr std::size_t part_start(std::size_t total, std::size_t parts, std::size_t part) {
  return total * part / parts;
}

}  // namespace troupe
