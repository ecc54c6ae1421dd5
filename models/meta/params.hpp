#pragma once

#include "kernels/ops.hpp"
#include "models/checkpoint/settings.hpp"

namespace troupe {

constexpr const char* params_file = "params.json";

/// What `use_scaled_rope` means besides its factor.
constexpr double scaled_rope_low = 1;
constexpr double scaled_rope_high = 4;
constexpr std::uint32_t scaled_rope_context = 8192;

/// The model that a params.json describes, with Meta's defaults filled in.
struct MetaParams {
  std::uint32_t hidden = 0;
  std::uint32_t layers = 0;
  std::uint32_t query_heads = 0;
  std::uint32_t kv_heads = 0;
  std::uint32_t head_size = 0;
  std::uint32_t ffn = 0;
  double epsilon = 0;
  double theta = 0;
  /// 0 for unscaled RoPE.
  double rope_factor = 0;
  /// 0 for none. Only Mistral's checkpoints have one.
  std::uint32_t window = 0;

  bool operator==(const MetaParams&) const = default;
};

MetaParams read_params(const Settings& file);

/// A params.json that reads back as `params`, which has no window and heads that fill `hidden`.
std::string params_text(const MetaParams& params, std::uint32_t vocabulary);

}  // namespace troupe
