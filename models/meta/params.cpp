#include "models/meta/params.hpp"

#include <nlohmann/json.hpp>

#include "kernels/arithmetic.hpp"
#include "kernels/error.hpp"
#include "models/spec.hpp"

namespace troupe {
namespace {

constexpr std::uint32_t usual_multiple = 256;
constexpr double usual_theta = 10000;

std::uint64_t base_ffn(std::uint32_t hidden) {
  return std::uint64_t{8} * hidden / 3;
}

std::uint32_t read_ffn(const Settings& file, std::uint32_t hidden) {
  if (file.find<std::uint32_t>("hidden_dim")) return file.positive<std::uint32_t>("hidden_dim");
  const double width =
      file.positive<double>("ffn_dim_multiplier", 1) * static_cast<double>(base_ffn(hidden));
  if (width < 1 || width > INT32_MAX) file.refuse("ffn_dim_multiplier", "is out of range");
  return round_up(static_cast<std::size_t>(width),
                  file.positive<std::uint32_t>("multiple_of", usual_multiple));
}

/// Llama 3.2's files do not say that they scale further than 3.1's. Its 1B and 3B are known by
/// shape.
double usual_rope_factor(const MetaParams& params) {
  const bool is_3_2 = (params.hidden == 2048 && params.layers == 16) ||
                      (params.hidden == 3072 && params.layers == 28);
  return is_3_2 ? 32 : 8;
}

}  // namespace

MetaParams read_params(const Settings& file) {
  if (const auto nested = file.find<Settings>("model")) return read_params(*nested);
  for (const char* key : {"moe", "moe_args", "quantization_args", "lora_args", "vision_args"}) {
    if (file.find<Settings>(key)) file.refuse(key, "is not supported");
  }
  if (file.find<bool>("use_qk_norm").value_or(false))
    file.refuse("use_qk_norm", "is not supported");

  MetaParams params{.hidden = file.positive<std::uint32_t>("dim"),
                    .layers = file.positive<std::uint32_t>("n_layers"),
                    .query_heads = file.positive<std::uint32_t>("n_heads")};
  params.kv_heads = file.positive<std::uint32_t>("n_kv_heads", params.query_heads);
  if (params.query_heads % params.kv_heads != 0) file.refuse("n_kv_heads", "must divide n_heads");
  params.head_size =
      file.find<std::uint32_t>("head_dim").value_or(params.hidden / params.query_heads);
  if (params.head_size == 0 || params.head_size % 2 != 0 || params.head_size > max_head_size ||
      params.query_heads > INT32_MAX / params.head_size) {
    file.refuse("n_heads",
                fmt::format("gives heads of size {}, which must be even and from 2 to {}",
                            params.head_size, max_head_size));
  }
  params.ffn = read_ffn(file, params.hidden);
  params.epsilon = file.positive<double>("norm_eps", 1e-5);
  params.theta = file.positive<double>("rope_theta", usual_theta);
  if (file.find<bool>("use_scaled_rope").value_or(false))
    params.rope_factor = file.positive<double>("rope_scaling_factor", usual_rope_factor(params));
  params.window = file.find<std::uint32_t>("sliding_window").value_or(0);
  return params;
}

std::string params_text(const MetaParams& params, std::uint32_t vocabulary) {
  // Meta's loaders refuse keys that they do not know, so defaults are left out.
  Json file = {{"dim", params.hidden},          {"n_layers", params.layers},
               {"n_heads", params.query_heads}, {"n_kv_heads", params.kv_heads},
               {"vocab_size", vocabulary},      {"norm_eps", params.epsilon},
               {"multiple_of", usual_multiple}};
  const std::uint64_t base = base_ffn(params.hidden);
  if (round_up(base, usual_multiple) != params.ffn) {
    file["multiple_of"] = params.ffn;
    if (base > params.ffn)
      file["ffn_dim_multiplier"] = (params.ffn + 0.5) / static_cast<double>(base);
  }
  if (params.theta != usual_theta) file["rope_theta"] = params.theta;
  if (params.rope_factor != 0) {
    file["use_scaled_rope"] = true;
    if (params.rope_factor != usual_rope_factor(params))
      file["rope_scaling_factor"] = params.rope_factor;
  }
  return file.dump(2) + '\n';
}

}  // namespace troupe
