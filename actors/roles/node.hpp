#pragma once

#include <list>
#include <map>

#include "actors/node_options.hpp"
#include "actors/runner.hpp"
#include "actors/shell/role.hpp"
#include "engine/executor.hpp"

namespace troupe {

/// What a shard computes with. The node lends it.
struct Loan {
  std::shared_ptr<Executor> executor;
  Runner* runner = nullptr;
};

/// Owns a device and the weights and KV on it. It serves one coordinator at a time, and frees all
/// when that goes.
class Node final : public Role {
 public:
  /// The device and the runner must outlive the actor.
  Node(NodeOptions options, Device& device, Runner& runner)
      : options_(std::move(options)), device_(device), runner_(runner) {}

  /// Lends to a shard once its weights are here. Shards share the weights that they have in common.
  void borrow(const Handle& shard, const Handle& owner, const Handle& feeder, Program program,
              std::uint32_t kv_pages);

  /// An assembler has written a chunk, which may have completed its tensor.
  void note_chunk(std::uint64_t tensor, std::uint64_t bytes, bool is_complete);
  void refuse_tensor(std::uint64_t tensor, const std::string& text);

 private:
  struct Held {
    WeightShape shape;
    std::shared_ptr<Weight> weight;
  };

  struct Arriving {
    std::string source;
    Handle feeder;
    /// Started by the first chunk.
    Handle assembler;
  };

  struct Borrower {
    Handle shard;
    Program program;
    std::uint32_t kv_pages;
    Weights weights;
    /// Set once it has an executor coming, or needs none.
    bool is_served = false;
    std::shared_ptr<Executor> executor;
  };

  void receive(Envelope& envelope) override;
  void on_error(const std::string& text) override;
  void on_unreadable(const Handle& sender, const std::string& text) override;

  void claim(const Handle& coordinator);
  void pass_on(const Chunk& chunk, Envelope& envelope);
  Weights reserve(const Program& program, const Handle& feeder);
  void lend_if_loaded();
  void lend(const Handle& shard, std::shared_ptr<Executor> executor);
  void take_back(const Handle& shard);
  void forget_if_idle();

  NodeOptions options_;
  Device& device_;
  Runner& runner_;
  Handle owner_;
  /// As the owner was told.
  DeviceInfo offered_;
  std::list<Borrower> borrowers_;
  std::map<std::string, Held> held_;
  std::map<std::uint64_t, Arriving> arriving_;
  /// Tensor numbers are never used again, so a late chunk cannot land in a newer tensor.
  std::uint64_t tensors_numbered_ = 0;
};

}  // namespace troupe
