#include "actors/roles/node.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "actors/log.hpp"
#include "actors/roles/assembler.hpp"
#include "actors/roles/shard.hpp"
#include "kernels/cost.hpp"
#include "kernels/error.hpp"

namespace troupe {

void Node::borrow(const Handle& shard, const Handle& owner, const Handle& feeder, Program program,
                  std::uint32_t kv_pages) {
  if (owner != owner_)
    return post(owner, Failure{fmt::format("node {} has another owner", options_.name)});
  const std::uint64_t bytes = footprint_of(program.list).total_bytes(kv_pages, offered_.slots);
  if (bytes > options_.limit_bytes) {
    fail("too little memory: a shard needs {} bytes and the limit is {}", bytes,
         options_.limit_bytes);
  }
  Weights weights = reserve(program, feeder);
  borrowers_.push_back({shard, std::move(program), kv_pages, std::move(weights)});
  watch(shard, [this, shard] { take_back(shard); });
  lend_if_loaded();
}

void Node::note_chunk(std::uint64_t tensor, std::uint64_t bytes, bool is_complete) {
  const auto entry = arriving_.find(tensor);
  if (entry == arriving_.end()) return;
  post(entry->second.feeder, Credit{bytes});
  if (!is_complete) return;
  arriving_.erase(entry);
  lend_if_loaded();
}

void Node::refuse_tensor(std::uint64_t tensor, const std::string& text) {
  if (arriving_.contains(tensor)) on_error(text);
}

void Node::receive(Envelope& envelope) {
  if (std::holds_alternative<Claim>(envelope.message)) claim(envelope.sender);
  if (const auto* chunk = std::get_if<Chunk>(&envelope.message)) pass_on(*chunk, envelope);
}

void Node::on_error(const std::string& text) {
  const Failure failure{fmt::format("node {}: {}", options_.name, text)};
  log_info(failure.text);
  post(owner_, failure);
}

/// A stranger of another version must not end the owner's work. Even if it cannot read the answer,
/// it learns this node's version from it.
void Node::on_unreadable(const Handle& sender, const std::string& text) {
  post(sender, Failure{fmt::format("node {}: {}", options_.name, text)});
}

void Node::claim(const Handle& coordinator) {
  if (owner_ || !borrowers_.empty()) return post(coordinator, Busy{.has_owner = bool(owner_)});
  watch(coordinator, [this] { owner_ = {}; });
  owner_ = coordinator;
  offered_ = device_.info();
  post(owner_, NodeReport{options_.name, static_cast<std::uint32_t>(getpid()), offered_,
                          options_.limit_bytes});
}

void Node::pass_on(const Chunk& chunk, Envelope& envelope) {
  const auto entry = arriving_.find(chunk.tensor);
  // A duplicate that trails its tensor, or what an earlier owner sent.
  if (entry == arriving_.end()) return post(envelope.sender, Credit{chunk.data.size()});
  Arriving& tensor = entry->second;
  if (!tensor.assembler) {
    const Held& held = held_.at(tensor.source);
    tensor.assembler = spawn_child(std::make_unique<Assembler>(
        self(), chunk.tensor, Assembly(tensor.source, held.shape, held.weight)));
  }
  post(tensor.assembler, std::move(envelope.bytes));
}

/// Finds or makes room for each weight, and asks the feeder for the new ones.
Weights Node::reserve(const Program& program, const Handle& feeder) {
  Weights weights;
  std::vector<WeightShape> missing;
  for (const TensorSpec& spec : program.tensors) {
    const Held& held = held_[spec.tensor.source];
    weights.push_back(held.weight);
    if (!weights.back()) {
      missing.push_back(spec.shape());
    } else if (held.shape != spec.shape()) {
      fail("two shards give tensor {} different shapes", spec.tensor.source);
    }
  }
  const Weights created = device_.create_weights(missing);
  WeightsWanted wanted;
  for (std::size_t index = 0; index < weights.size(); ++index) {
    if (weights[index]) continue;
    const TensorSpec& spec = program.tensors[index];
    weights[index] = created[wanted.tensors.size()];
    held_[spec.tensor.source] = {spec.shape(), weights[index]};
    arriving_[tensors_numbered_] = {spec.tensor.source, feeder};
    wanted.tensors.push_back({tensors_numbered_++, spec.tensor.source, spec.shape()});
  }
  post(feeder, wanted);
  return weights;
}

void Node::lend_if_loaded() {
  if (!arriving_.empty()) return;
  for (Borrower& borrower : borrowers_) {
    if (std::exchange(borrower.is_served, true)) continue;
    // A GPU checks its matrix products and records its graphs here, which takes a while.
    runner_.submit([node = self(), device = &device_, borrower] {
      try {
        call<Node>(node, [shard = borrower.shard,
                          executor = std::make_shared<Executor>(
                              *device, borrower.program, borrower.weights, borrower.kv_pages)](
                             Node& role) mutable { role.lend(shard, std::move(executor)); });
      } catch (const std::exception& error) {
        call<Node>(node, [text = std::string(error.what())](Node& role) { role.on_error(text); });
      }
    });
  }
}

void Node::lend(const Handle& shard, std::shared_ptr<Executor> executor) {
  Borrower& borrower = *std::ranges::find(borrowers_, shard, &Borrower::shard);
  borrower.executor = std::move(executor);
  call<Shard>(shard,
              [loan = Loan{borrower.executor, &runner_}](Shard& role) { role.take_loan(loan); });
  const Footprint footprint = footprint_of(borrower.program.list);
  log_info(fmt::format("node {} runs a shard of {} MB, with {} MB of KV and {} MB of scratch",
                       options_.name, footprint.weight_bytes / 1'000'000,
                       footprint.page_bytes * borrower.kv_pages / 1'000'000,
                       footprint.scratch_bytes * offered_.slots / 1'000'000));
}

/// The executor ends on the runner, where it may wait for its device. The node is busy until then.
void Node::take_back(const Handle& shard) {
  Borrower& gone = *std::ranges::find(borrowers_, shard, &Borrower::shard);
  gone.is_served = true;
  runner_.submit([node = self(), shard, executor = std::move(gone.executor)]() mutable {
    executor.reset();
    call<Node>(node, [shard](Node& role) {
      role.borrowers_.remove_if([&](const Borrower& borrower) { return borrower.shard == shard; });
      role.forget_if_idle();
      log_info(fmt::format("node {} freed a shard", role.options_.name));
    });
  });
}

/// The next owner may use the same names for other values, so nothing outlasts the last shard.
void Node::forget_if_idle() {
  if (!borrowers_.empty()) return;
  for (const auto& [number, tensor] : arriving_) stop(tensor.assembler);
  arriving_.clear();
  held_.clear();
}

}  // namespace troupe
