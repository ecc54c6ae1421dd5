#pragma once

#include "models/checkpoint/checkpoint.hpp"
#include "models/checkpoint/settings.hpp"

namespace troupe {

/// Turns a checkpoint's config into a spec, and refuses a setting that it cannot honour.
struct Family {
  std::string_view model_type;
  std::string_view architecture;
  ModelSpec (*build)(const Settings& config, const Checkpoint& checkpoint);
};

extern const Family llama_family;
extern const Family mistral_family;
extern const Family qwen2_family;
extern const Family qwen3_family;

const Family& find_family(const Settings& config);

}  // namespace troupe
