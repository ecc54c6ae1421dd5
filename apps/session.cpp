#include "apps/session.hpp"

#include "actors/roles/coordinator.hpp"
#include "actors/roles/node.hpp"
#include "actors/roles/scheduler.hpp"
#include "apps/cluster_file.hpp"
#include "apps/console.hpp"
#include "kernels/error.hpp"

namespace troupe {

Session::Session(std::shared_ptr<const Model> model, const Placement& placement,
                 std::uint32_t sequences)
    : model_(std::move(model)), workers_(placement) {
  CoordinatorOptions options{{}, {placement.context, sequences}, placement.prefill_chunk};
  for (const Address& address : workers_.addresses()) {
    options.members.push_back({LocalNodes::name_of(options.members.size()), address});
  }
  if (!placement.cluster_file.empty()) {
    for (const NodeEntry& node : read_cluster_file(placement.cluster_file)) {
      options.members.push_back({node.options.name, node.address});
    }
  }
  if (options.members.empty()) {
    const NodeOptions local{.name = "local"};
    device_ = open_device(placement.device, placement.threads);
    runner_ = make_thread_runner();
    options.members.push_back(
        {local.name, system_.spawn(std::make_unique<Node>(local, *device_, *runner_))});
  }
  system_.spawn(std::make_unique<Coordinator>(
      model_, std::move(options), [this](Event event) { events_.push(std::move(event)); }));
  await_ready();
}

std::uint64_t Session::weight_bytes() const {
  std::uint64_t bytes = 0;
  for (const ShardPlacement& shard : planned_.plan.shards) bytes += shard.weight_bytes;
  return bytes;
}

void Session::submit(std::vector<Request> requests) const {
  call<Scheduler>(scheduler_, [requests = std::move(requests)](Scheduler& scheduler) mutable {
    scheduler.submit(std::move(requests));
  });
}

void Session::cancel(SequenceId sequence) const {
  call<Scheduler>(scheduler_, [sequence](Scheduler& scheduler) { scheduler.cancel(sequence); });
}

void Session::clear(SequenceId sequence) const {
  call<Scheduler>(scheduler_, [sequence](Scheduler& scheduler) { scheduler.clear(sequence); });
}

Output Session::next_output() {
  for (;;) {
    Event event = next_event();
    if (auto* output = std::get_if<Output>(&event)) return std::move(*output);
  }
}

Event Session::next_event() {
  Event event = events_.pop();
  if (const auto* failure = std::get_if<Failure>(&event)) throw Error(failure->text);
  if (const auto* refused = std::get_if<Refused>(&event)) throw Error(refused->text);
  return event;
}

void Session::await_ready() {
  const Clock::time_point start = Clock::now();
  ProgressLine progress;
  while (!scheduler_) {
    Event event = next_event();
    if (auto* planned = std::get_if<Planned>(&event)) {
      planned_ = std::move(*planned);
      print_plan();
    } else if (const auto* loading = std::get_if<LoadProgress>(&event)) {
      progress.show("loading", loading->done_bytes, weight_bytes());
    } else if (const auto* ready = std::get_if<Ready>(&event)) {
      scheduler_ = ready->scheduler;
    }
  }
  progress.erase();
  load_s_ = seconds_between(start, Clock::now());
  const auto bytes = static_cast<double>(weight_bytes());
  print_note(fmt::format("loaded {} in {:.2f} s ({:.2f} GB/s); context {}{}", format_bytes(bytes),
                         load_s_, bytes / load_s_ / 1e9, planned_.plan.context,
                         planned_.plan.context < model_->spec.context
                             ? fmt::format(" of the model's {}", model_->spec.context)
                             : ""));
}

void Session::print_plan() const {
  for (const ShardPlacement& placed : planned_.plan.shards) {
    const NodeReport& node = planned_.nodes[placed.node];
    print_note(fmt::format("{}: {} to {}, {} on {} ({}, {} thread{}), pid {}", node.name,
                           model_->spec.blocks[placed.shard.first_block].name,
                           model_->spec.blocks[placed.shard.end_block - 1].name,
                           format_bytes(static_cast<double>(placed.weight_bytes)), node.device.name,
                           node.device.kind, node.device.threads,
                           node.device.threads == 1 ? "" : "s", node.pid));
  }
}

}  // namespace troupe
