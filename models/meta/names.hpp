#pragma once

#include <span>

#include "models/program.hpp"

namespace troupe {

/// A kind of tensor in Meta's checkpoints. In a layer, its names follow the layer's prefix.
struct MetaTensor {
  std::string_view meta_name;
  std::string_view name;
  /// None for RoPE's frequencies, which only some checkpoints store and no model reads.
  std::vector<Axis> axes;
  /// Whether RoPE turns its rows, which Meta stores in another order.
  bool is_rotated = false;
};

std::span<const MetaTensor> meta_layer_tensors();
std::span<const MetaTensor> meta_outer_tensors();

/// A tensor's name at Meta and its kind, if it has a place there.
std::optional<std::pair<std::string, const MetaTensor*>> find_meta_tensor(std::string_view name);

/// "consolidated.NN.pth".
std::string meta_shard_name(std::size_t number);
std::optional<std::size_t> meta_shard_number(std::string_view file_name);

}  // namespace troupe
