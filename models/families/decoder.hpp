#pragma once

#include <functional>

#include "models/checkpoint/checkpoint.hpp"
#include "models/checkpoint/settings.hpp"

namespace troupe {

constexpr std::string_view embedding_name = "model.embed_tokens.weight";
constexpr std::string_view head_name = "lm_head.weight";

/// How many of the latest positions a layer sees; 0 for all.
using LayerWindows = std::function<std::uint32_t(std::uint32_t layer)>;

/// How a family departs from the plain pre-norm decoder with RoPE and a SiLU-gated MLP.
struct DecoderOptions {
  std::uint32_t default_context = 0;
  /// With none, keys have as many heads as queries.
  std::optional<std::uint32_t> default_kv_heads;
  /// With none, the heads divide the hidden size.
  std::optional<std::uint32_t> default_head_size;
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
  LayerWindows window = [](std::uint32_t) { return 0; };
};

/// Builds a decoder whose settings and tensors have Hugging Face's usual names.
ModelSpec decoder_spec(const Settings& config, const Checkpoint& checkpoint,
                       const DecoderOptions& options);

/// Whether a tensor that such a decoder leaves unused is a known redundant copy.
bool is_redundant_tensor(std::string_view name);

/// `sliding_window`, where null means none and absence means 4,096.
std::uint32_t read_sliding_window(const Settings& config);

/// Gives `window` to the layers that `layer_types` marks or, without it, to those from
/// `first_layer`.
LayerWindows layer_windows(const Settings& config, std::uint32_t window, std::uint32_t first_layer);

}  // namespace troupe
