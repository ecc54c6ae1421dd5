#pragma once

#include "kernels/device.hpp"

namespace troupe {

/// Whole rows of one tensor. It points into the checkpoint or into the message that carried it.
struct Chunk {
  /// The number that the receiving node gave the tensor.
  std::uint64_t tensor = 0;
  std::uint32_t index = 0;
  /// Covers the tensor's number and the index too.
  std::uint64_t checksum = 0;
  std::string_view data;
};

/// How a tensor is cut follows from its shape, so both ends know it.
std::uint32_t chunk_count(const WeightShape& shape);

/// Cuts a chunk out of a tensor's stored bytes.
Chunk cut_chunk(std::uint64_t tensor, const WeightShape& shape, std::string_view stored,
                std::uint32_t index);

/// Puts one tensor together in place, from chunks in any order.
class Assembly {
 public:
  Assembly(std::string name, const WeightShape& shape, std::shared_ptr<Weight> weight);

  /// Ignores a duplicate. Refuses a bad index, size or checksum before it writes anything.
  void accept(const Chunk& chunk);

  bool is_complete() const { return missing_ == 0; }

 private:
  std::string name_;
  WeightShape shape_;
  std::shared_ptr<Weight> weight_;
  std::vector<bool> received_;
  std::size_t missing_;
};

}  // namespace troupe
