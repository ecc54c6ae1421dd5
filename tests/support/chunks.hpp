#pragma once

#include "engine/chunks.hpp"

namespace troupe {

/// Cuts a chunk out of all of a tensor's bytes.
inline Chunk cut_chunk(std::uint64_t tensor, const WeightShape& shape, std::string_view stored,
                       std::uint32_t index, std::uint32_t halvings = 0) {
  const std::size_t bytes = chunk_rows(shape, halvings) * shape.row_bytes();
  return make_chunk(tensor, index, stored.substr(index * bytes, bytes), halvings);
}

}  // namespace troupe
