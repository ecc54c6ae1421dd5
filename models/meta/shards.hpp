#pragma once

#include "models/checkpoint/joined_tensor.hpp"
#include "models/meta/names.hpp"
#include "models/meta/params.hpp"

namespace troupe {

/// A folder's consolidated.NN.pth in the order of their numbers, none missing and none twice.
std::vector<std::filesystem::path> meta_shard_files(const std::filesystem::path& folder);

/// Checks the shards against `params` and each other, and gives their tensors Hugging Face's names.
JoinedTensors join_meta_shards(const MetaParams& params, const std::vector<WeightsFile>& shards);

}  // namespace troupe
