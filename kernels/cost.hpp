#pragma once

#include <cstdint>

#include "kernels/ops.hpp"

namespace troupe {

/// One sequence's part in a step.
struct StepShape {
  std::uint32_t first_position;
  std::uint32_t rows;
  std::uint32_t scored_rows;
};

struct Cost {
  double flops = 0;
  double weight_bytes_read = 0;
  double kv_bytes_read = 0;
};

/// The arithmetic and memory traffic that a step cannot avoid.
Cost cost_of(const OpList& list, StepShape step);

struct Footprint {
  std::uint64_t weight_bytes = 0;
  std::uint64_t scratch_bytes = 0;
  std::uint64_t page_bytes = 0;

  std::uint64_t total_bytes(std::uint64_t pages, std::uint32_t slots = 1) const {
    return weight_bytes + slots * scratch_bytes + pages * page_bytes;
  }
};

/// The memory that a shard needs, as the planner and the node both count it.
Footprint footprint_of(const OpList& list);

/// KV rows are padded to this many values, so that every device can read them in whole vectors.
constexpr std::size_t kv_row_multiple = 16;

/// The bytes that the keys, or the values, of one head take in one page.
std::size_t head_page_bytes(DType kv_type, const Heads& heads);

}  // namespace troupe
