#pragma once

#include "actors/roles/node.hpp"

namespace troupe {

/// Holds a node's weights for one owner, and fetches those that are missing.
class Loader final : public Role {
 public:
  Loader(Handle node, const NodeOptions& /*options*/, Device& device, std::shared_ptr<Runner> disk)
      : node_(std::move(node)), device_(device), disk_(std::move(disk)) {}

  /// Frees all other tensors, and gives these to the node once they are whole.
  void hold(std::uint64_t request, const Handle& feeder, const std::vector<TensorSpec>& tensors);

  /// An assembler has written a chunk, which may have completed its tensor.
  void note_chunk(std::uint64_t tensor, std::uint64_t bytes, bool is_complete);
  void refuse_tensor(std::uint64_t tensor, const std::string& text);

 private:
  struct Held {
    WeightShape shape;
    std::shared_ptr<Weight> weight;
    bool is_whole = false;
    /// Its key in `arriving_`, or 0.
    std::uint64_t number = 0;
  };

  struct Arriving {
    std::string source;
    /// Started by the first chunk.
    Handle assembler;
    std::uint64_t uncredited_bytes = 0;
  };

  void receive(Envelope& envelope) override;
  void on_error(const std::string& text) override;

  void use_feeder(const Handle& feeder);
  void free_all_but(const std::vector<TensorSpec>& tensors);
  void allocate(const std::vector<TensorSpec>& tensors);
  void pass_on(const Chunk& chunk, Bytes bytes);
  void close(std::uint64_t tensor);
  void answer_if_whole();

  Handle node_;
  Device& device_;
  std::shared_ptr<Runner> disk_;
  Handle feeder_;
  /// The request that has yet to be answered, or 0.
  std::uint64_t request_ = 0;
  std::map<std::string, Held> held_;
  std::map<std::uint64_t, Arriving> arriving_;
  std::uint64_t tensors_numbered_ = 0;
};

}  // namespace troupe
