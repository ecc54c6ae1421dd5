#include "models/families/decoder.hpp"
#include "models/families/family.hpp"

namespace troupe {
namespace {

DecoderOptions shared_options(const Settings& config) {
  const bool slides = config.find<bool>("use_sliding_window").value_or(false);
  return {.default_context = 32768,
          .default_kv_heads = 32,
          .window = layer_windows(config, slides ? read_sliding_window(config) : 0,
                                  config.find<std::uint32_t>("max_window_layers").value_or(28))};
}

ModelSpec build_qwen2(const Settings& config, const Checkpoint& checkpoint) {
  DecoderOptions options = shared_options(config);
  options.qkv_bias = true;
  return decoder_spec(config, checkpoint, options);
}

ModelSpec build_qwen3(const Settings& config, const Checkpoint& checkpoint) {
  DecoderOptions options = shared_options(config);
  options.default_head_size = 128;
  options.qkv_bias = options.output_bias = config.find<bool>("attention_bias").value_or(false);
  options.qk_norm = true;
  return decoder_spec(config, checkpoint, options);
}

}  // namespace

const Family qwen2_family{"qwen2", "Qwen2ForCausalLM", build_qwen2};
const Family qwen3_family{"qwen3", "Qwen3ForCausalLM", build_qwen3};

}  // namespace troupe
