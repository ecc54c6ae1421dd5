#include "engine/chunks.hpp"

#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
// Picks AVX2 or AVX-512 at run time. The hash is the same.
#include <xxh_x86dispatch.h>
#endif

#include <algorithm>
#include <bit>

#include "kernels/arithmetic.hpp"
#include "kernels/error.hpp"

namespace troupe {
namespace {

// Small enough to stay in cache through the copies on its way, and not to hold up other messages.
constexpr std::size_t usual_chunk_bytes = 512 << 10;

/// A power of two, so that chunks fill whole cache lines of a device's panels.
std::size_t chunk_rows(const WeightShape& shape) {
  return std::bit_floor(std::max<std::size_t>(1, usual_chunk_bytes / shape.row_bytes()));
}

std::size_t chunk_bytes(const WeightShape& shape, std::size_t index) {
  const std::size_t rows = chunk_rows(shape);
  return std::min(rows, shape.outputs - index * rows) * shape.row_bytes();
}

std::uint64_t checksum_of(const Chunk& chunk) {
  return XXH3_64bits_withSeed(chunk.data.data(), chunk.data.size(),
                              (chunk.tensor << 32) + chunk.index);
}

}  // namespace

std::uint32_t chunk_count(const WeightShape& shape) {
  return ceil_div(shape.outputs, chunk_rows(shape));
}

Chunk cut_chunk(std::uint64_t tensor, const WeightShape& shape, std::string_view stored,
                std::uint32_t index) {
  Chunk chunk{tensor, index, 0,
              stored.substr(index * chunk_bytes(shape, 0), chunk_bytes(shape, index))};
  chunk.checksum = checksum_of(chunk);
  return chunk;
}

Assembly::Assembly(std::string name, const WeightShape& shape, std::shared_ptr<Weight> weight)
    : name_(std::move(name)),
      shape_(shape),
      weight_(std::move(weight)),
      received_(chunk_count(shape)),
      missing_(received_.size()) {}

void Assembly::accept(const Chunk& chunk) {
  if (chunk.index >= received_.size()) {
    fail("tensor {} has {} chunks, so index {} is out of range", name_, received_.size(),
         chunk.index);
  }
  if (chunk.data.size() != chunk_bytes(shape_, chunk.index)) {
    fail("chunk {} of tensor {} has a size of {} bytes, not {}", chunk.index, name_,
         chunk.data.size(), chunk_bytes(shape_, chunk.index));
  }
  if (chunk.checksum != checksum_of(chunk)) {
    fail("chunk {} of tensor {} fails its checksum: it was damaged on the way", chunk.index, name_);
  }
  if (received_[chunk.index]) return;
  weight_->write_rows(chunk.index * chunk_rows(shape_), chunk.data);
  received_[chunk.index] = true;
  --missing_;
}

}  // namespace troupe
