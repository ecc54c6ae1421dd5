#pragma once

#include "models/checkpoint/joined_tensor.hpp"
#include "models/reshard/new_folder.hpp"
#include "models/reshard/reshard.hpp"

namespace troupe {

/// A tensor on its way into the shards.
struct Transfer {
  std::string name;
  const JoinedTensor* source;
  Slicing slicing;
  RowOrder order;

  /// What a shard gets.
  TensorEntry entry(std::size_t shard) const;
};

struct ShardFile {
  const NewFolder::File* file;
  /// For each transfer, where its values go.
  std::vector<std::uint64_t> offsets;
  /// For each transfer, the zip checksum of those values. If it is left empty, none is computed.
  std::vector<std::uint32_t> crcs;
};

/// Reads each tensor once, a few rows at a time, and writes every shard's part of it.
void copy_tensors(const std::vector<Transfer>& transfers, std::vector<ShardFile>& shards,
                  const WriteProgress& on_progress);

}  // namespace troupe
