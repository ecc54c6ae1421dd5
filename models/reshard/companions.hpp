#pragma once

#include "models/model.hpp"
#include "models/reshard/reshard.hpp"

namespace troupe {

/// Contents by file name.
using Companions = std::map<std::string, std::string>;

/// The files that go with a checkpoint's weights in `format`: its config, tokenizer, templates and
/// licence as they are, and translations of them where the format changes.
Companions companions_of(const std::filesystem::path& input, const Model& model,
                         CheckpointFormat format);

}  // namespace troupe
