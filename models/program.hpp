#pragma once

#include <string_view>

#include "models/spec.hpp"

namespace troupe {

enum class Axis : std::uint8_t { hidden, query_heads, kv_heads, head, ffn, vocabulary };

std::string_view name_of(Axis axis);

struct Extent {
  Axis axis;
  std::uint32_t size;
};

/// A weight as the model needs it: [outputs, inputs] for a matrix, one axis for a vector.
struct TensorSpec {
  TensorRef tensor;
  std::vector<Extent> axes;

  WeightShape shape() const;
};

/// What one shard runs, and the tensors behind list.weights.
struct Program {
  OpList list;
  std::vector<TensorSpec> tensors;
  std::uint32_t vocabulary = 0;
  /// False for the first shard, which starts from tokens.
  bool takes_residual = false;
};

/// Refuses a spec that is inconsistent or past the limits, since specs also come from the wire.
Program lower(const ModelSpec& model, ShardSpec shard);

}  // namespace troupe
