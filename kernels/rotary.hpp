#pragma once

#include "kernels/ops.hpp"

namespace troupe {

/// The position's part is rounded to FP32, as it was in training. The offset's is not: it is the
/// same for a query and its keys, and must cancel however large it grows.
constexpr double rotary_angle(std::uint32_t position, std::uint32_t offset, float frequency) {
  return static_cast<double>(static_cast<float>(position) * frequency) +
         static_cast<double>(offset) * frequency;
}

/// For each KV layer, the op by whose frequencies its keys are rotated.
inline std::vector<const RotaryOp*> rotaries_of_layers(const OpList& list) {
  std::vector<const RotaryOp*> of_buffers(list.buffer_widths.size());
  std::vector<const RotaryOp*> of_layers(list.kv_layers.size());
  for (const Op& op : list.ops) {
    if (const auto* rotary = std::get_if<RotaryOp>(&op)) of_buffers[rotary->output] = rotary;
    if (const auto* write = std::get_if<CacheWriteOp>(&op))
      of_layers[write->kv_layer] = of_buffers[write->rotary];
  }
  return of_layers;
}

}  // namespace troupe
