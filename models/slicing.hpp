#pragma once

#include "models/program.hpp"
#include "models/range.hpp"

namespace troupe {

/// How the ranks of a tensor-parallel group, or the shards of a checkpoint, share a model.
struct Split {
  /// For each rank, the size of its share relative to the others', above zero.
  std::vector<std::uint16_t> shares;
  /// Llama 1 and 2 store their embedding split along `hidden`.
  Axis embedding_axis = Axis::vocabulary;
};

inline Split even_split(std::size_t ranks) {
  return {std::vector<std::uint16_t>(ranks, 1)};
}

/// Cuts a tensor of `block` along the axis that ranks can share: heads, FFN or vocabulary.
/// A rank has whole heads, and with each query head its key-value head. Where ranks outnumber
/// key-value heads, each has one of them and some of its query heads.
Slicing slice(const TensorSpec& tensor, const Block& block, const Split& split);

/// The most ranks that can each have some of every tensor that is cut.
std::uint32_t max_ranks(const ModelSpec& model);

}  // namespace troupe
