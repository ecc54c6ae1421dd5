#include "models/model.hpp"

#include "kernels/error.hpp"
#include "models/families/decoder.hpp"
#include "models/families/family.hpp"
#include "models/meta/config.hpp"

namespace troupe {
namespace {

void refuse_quantised(const Settings& config) {
  if (config.find<Settings>("quantization_config")) {
    config.refuse("quantization_config", "is not supported; use the BF16, F16 or F32 checkpoint");
  }
  // Each tensor states its own type, so this only gives an earlier and plainer error.
  for (const char* key : {"dtype", "torch_dtype"}) {
    const std::string type = config.find<std::string>(key).value_or("auto");
    if (type != "auto" && type != "bfloat16" && type != "float16" && type != "float32") {
      config.refuse(key, "is not supported; known are bfloat16, float16 and float32");
    }
  }
}

void read_end_tokens(const Settings& settings, Model& model) {
  if (const auto ids = settings.find<std::vector<std::uint32_t>>("eos_token_id")) {
    model.end_tokens.assign(ids->begin(), ids->end());
  }
}

Sampling read_sampling(const Settings& settings) {
  const auto number = [&](const char* key, double fallback) {
    return static_cast<float>(settings.find<double>(key).value_or(fallback));
  };
  Sampling sampling{.repetition_penalty = number("repetition_penalty", 1)};
  if (!settings.find<bool>("do_sample").value_or(false)) return sampling;
  sampling.temperature = number("temperature", 1);
  // Some checkpoints write -1 for "all".
  if (number("top_k", 0) > 0) sampling.top_k = settings.get<std::uint32_t>("top_k");
  sampling.top_p = number("top_p", 1);
  sampling.min_p = number("min_p", 0);
  return sampling;
}

}  // namespace

Model load_model(const std::filesystem::path& path) {
  const std::filesystem::path folder = checkpoint_folder(path);
  // Meta's config is completed from its tensors. Any other is read first, for the plainer errors.
  std::optional<Checkpoint> meta;
  if (is_meta_checkpoint(path)) meta.emplace(path);
  const Settings config = meta ? meta_config(folder, *meta) : Settings(folder / "config.json");
  const Family& family = find_family(config);
  refuse_quantised(config);

  Model model{meta ? *std::move(meta) : Checkpoint(path)};
  model.spec = family.build(config, model.checkpoint);
  model.checkpoint.check_against(lower(model.spec, whole_model(model.spec)).tensors,
                                 is_redundant_tensor);
  read_end_tokens(config, model);
  if (const auto file = folder / "generation_config.json"; std::filesystem::exists(file)) {
    const Settings generation(file);
    read_end_tokens(generation, model);
    model.sampling = read_sampling(generation);
    try {
      check(model.sampling);
    } catch (const Error& error) {
      fail("{}: {}", file.string(), error.what());
    }
  }
  return model;
}

}  // namespace troupe
