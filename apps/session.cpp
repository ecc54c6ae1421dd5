#include "apps/session.hpp"

#include "actors/roles/coordinator.hpp"
#include "actors/roles/node.hpp"
#include "actors/roles/scheduler.hpp"
#include "apps/cluster_file.hpp"
#include "apps/console.hpp"
#include "kernels/error.hpp"

namespace troupe {
namespace {

// The KV of a longer context would push still more blocks from the GPUs to the CPU.
constexpr std::uint32_t spilled_context = 4096;

/// The context that the nodes can hold beside the model, or 0 if they cannot hold it.
std::uint32_t context_on(const ModelSpec& model, std::span<const NodeReport> nodes,
                         Workload workload) try {
  return split_by_speed(model, nodes, workload).context;
} catch (const Error&) {
  return 0;
}

}  // namespace

Session::Session(std::shared_ptr<const Model> model, const Placement& placement,
                 std::uint32_t sequences)
    : model_(std::move(model)), workers_(model_->spec, placement) {
  CoordinatorOptions options{{}, {placement.context, sequences}, placement.prefill_chunk};
  for (const Address& address : workers_.addresses()) {
    options.members.push_back({LocalNodes::name_of(options.members.size()), address});
  }
  if (!placement.cluster_file.empty()) {
    for (const NodeEntry& node : read_cluster_file(placement.cluster_file)) {
      options.members.push_back({node.options.name, node.address});
    }
  }
  if (options.members.empty()) add_local_members(placement, options);
  system_.spawn(std::make_unique<Coordinator>(
      model_, std::move(options), [this](Event event) { events_.push(std::move(event)); }));
  await_ready();
}

void Session::add_local_members(const Placement& placement, CoordinatorOptions& options) {
  const std::vector<std::string> names = find_devices(placement.device);
  std::vector<NodeReport> nodes;
  for (const std::string& name : names) {
    // A CPU goes first, where the embedding costs it nothing and the head stays on a GPU.
    const auto place = name == "cpu" ? 0 : std::ssize(nodes);
    devices_.insert(devices_.begin() + place, open_device(name, placement.threads));
    if (names.size() == 1) break;
    nodes.insert(nodes.begin() + place, {.device = devices_[place]->info()});
    const std::uint32_t context = context_on(model_->spec, nodes, options.workload);
    if (context == 0) continue;
    if (name == "cpu" && placement.context == 0)
      options.workload.context = std::min(context, spilled_context);
    break;
  }
  for (const std::unique_ptr<Device>& device : devices_) {
    const NodeOptions local{.name =
                                devices_.size() == 1 ? "local" : "local-" + device->info().name};
    runners_.push_back(make_thread_runner());
    options.members.push_back(
        {local.name, system_.spawn(std::make_unique<Node>(local, *device, *runners_.back()))});
  }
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
    const auto size = [](std::uint64_t bytes) { return format_bytes(static_cast<double>(bytes)); };
    const std::uint32_t threads = node.device.threads;
    print_note(fmt::format(
        "{}: {} to {}, {} and {} of KV on {} ({}{}), pid {}{}", node.name,
        model_->spec.blocks[placed.shard.first_block].name,
        model_->spec.blocks[placed.shard.end_block - 1].name, size(placed.weight_bytes),
        size(placed.kv_bytes), node.device.name, node.device.kind,
        threads == 0 ? "" : fmt::format(", {} thread{}", threads, threads == 1 ? "" : "s"),
        node.pid, placed.links_to_next ? ", on by NCCL" : ""));
  }
}

}  // namespace troupe
