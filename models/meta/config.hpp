#pragma once

#include "models/checkpoint/checkpoint.hpp"
#include "models/meta/params.hpp"

namespace troupe {

/// Whether a model follows Llama 3's conventions rather than Llama 2's.
bool is_like_llama3(const std::filesystem::path& folder, const MetaParams& params,
                    std::uint32_t vocabulary);

/// The config.json that a Meta checkpoint would have. Its shape comes from params.json. What that
/// does not say comes from a config.json beside it, the tokenizer, or Llama's conventions.
Settings meta_config(const std::filesystem::path& folder, const Checkpoint& checkpoint);

/// The reverse. Refuses a model that params.json cannot describe.
MetaParams params_of(const Settings& config, const ModelSpec& model);

}  // namespace troupe
