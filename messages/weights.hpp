#pragma once

// The messages between a node and the feeder.

#include "engine/chunks.hpp"
#include "messages/field_list.hpp"

namespace troupe {

struct WantedTensor {
  std::uint64_t tensor = 0;
  std::string source;
  WeightShape shape;
};

/// Node to feeder: what do these tensors hold?
struct DigestsWanted {
  std::vector<WantedTensor> tensors;
};

/// Feeder to node: the digest of a tensor's bytes.
struct Digests {
  std::uint64_t tensor = 0;
  std::string digest;
};

/// Node to feeder.
struct WeightsWanted {
  std::vector<WantedTensor> tensors;
};

/// Node to feeder: a Chunk of this size has left the node's queues.
struct Credit {
  std::uint64_t bytes = 0;
};

TROUPE_FIELDS(WantedTensor, tensor, source, shape)
TROUPE_FIELDS(DigestsWanted, tensors)
TROUPE_FIELDS(Digests, tensor, digest)
TROUPE_FIELDS(WeightsWanted, tensors)
TROUPE_FIELDS(Chunk, tensor, index, checksum, data)
TROUPE_FIELDS(Credit, bytes)

}  // namespace troupe
