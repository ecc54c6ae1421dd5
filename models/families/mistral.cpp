#include "models/families/decoder.hpp"
#include "models/families/family.hpp"

namespace troupe {
namespace {

ModelSpec build(const Settings& config, const Checkpoint& checkpoint) {
  const std::uint32_t window = read_sliding_window(config);
  return decoder_spec(config, checkpoint,
                      {.default_context = 131072,
                       .default_kv_heads = 8,
                       .window = layer_windows(config, window, 0)});
}

}  // namespace

const Family mistral_family{"mistral", "MistralForCausalLM", build};

}  // namespace troupe
