#pragma once

#include "models/model.hpp"
#include "models/reshard/copying.hpp"

namespace troupe {

/// Every tensor of a checkpoint as `format` names, orders and splits it. Refuses a tensor or a
/// number of shards that the format cannot hold.
std::vector<Transfer> plan_transfers(const std::filesystem::path& input, const Model& model,
                                     CheckpointFormat format, std::uint32_t shards);

}  // namespace troupe
