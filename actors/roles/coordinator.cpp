#include "actors/roles/coordinator.hpp"

#include <algorithm>
#include <utility>

#include "actors/roles/feeder.hpp"
#include "actors/roles/scheduler.hpp"
#include "actors/shell/system.hpp"
#include "kernels/error.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

// Long enough for a node that is just starting, or has yet to notice that its last owner has gone.
constexpr auto claim_timeout = 3s;
constexpr auto retry_delay = 50ms;
constexpr std::uint64_t first_plan = 1;

}  // namespace

void Coordinator::start() {
  peers_.resize(options_.members.size());
  for (std::size_t index = 0; index < peers_.size(); ++index) reach(index);
  await_reports();
}

void Coordinator::await_reports() {
  after(claim_timeout, [this] {
    bool waits = false;
    for (std::size_t index = 0; index < peers_.size(); ++index) {
      Peer& peer = peers_[index];
      if (peer.report) continue;
      if (!std::exchange(peer.is_freeing, false))
        fail("cannot use {}: {}", label(index), peer.problem);
      waits = true;
    }
    if (waits) await_reports();
  });
}

void Coordinator::receive(Envelope& envelope) {
  const std::optional<std::size_t> index = index_of(envelope.sender);
  if (const auto* failure = std::get_if<Failure>(&envelope.message)) {
    if (index && envelope.sender == peers_[*index].shard)
      fail("{}: {}", label(*index), failure->text);
    throw Error(failure->text);
  }
  if (!index) return;
  Peer& peer = peers_[*index];
  if (const auto* busy = std::get_if<Busy>(&envelope.message)) {
    peer.is_freeing = !busy->has_owner;
    if (busy->has_owner) peer.problem = "it is busy with another coordinator; stop that one first";
    after(retry_delay, [this, node = peer.node] { post(node, Claim{}); });
  } else if (auto* report = std::get_if<NodeReport>(&envelope.message);
             report != nullptr && !peer.report) {
    report->name = options_.members[*index].name;
    peer.report = std::move(*report);
    if (std::ranges::all_of(peers_, [](const Peer& each) { return each.report.has_value(); }))
      place();
  } else if (std::holds_alternative<ShardReady>(envelope.message)) {
    peer.is_ready = true;
    if (std::ranges::all_of(peers_, &Peer::is_ready)) observer_(Ready{scheduler_});
  }
}

void Coordinator::on_error(const std::string& text) {
  observer_(Failure{text});
  quit();
}

void Coordinator::reach(std::size_t index) {
  const auto& location = options_.members[index].location;
  if (const auto* node = std::get_if<Handle>(&location)) return claim(index, *node);
  connect(std::get<Address>(location), link_timeout,
          [=, this](const Handle& node, const std::string& problem) {
            if (node) return claim(index, node);
            peers_[index].problem =
                fmt::format("it is unreachable: {}; start `troupe node` there", problem);
            after(retry_delay, [=, this] { reach(index); });
          });
}

void Coordinator::claim(std::size_t index, const Handle& node) {
  if (const auto other = index_of(node))
    fail("{} and {} are one process", label(*other), label(index));
  peers_[index] = {node};
  watch(node, [=, this] { fail("{} has died or been cut off", label(index)); });
  post(node, Claim{});
}

void Coordinator::place() {
  std::vector<NodeReport> reports;
  reports.reserve(peers_.size());
  for (const Peer& peer : peers_) reports.push_back(*peer.report);
  plan_ = split_by_speed(model_->spec, reports, options_.workload);
  observer_(Planned{plan_, std::move(reports)});
  for (std::size_t index = 0; index < peers_.size(); ++index) {
    spawn_shard(
        peers_[index].node, link_timeout,
        [=, this](const Handle& shard, const std::string& problem) {
          if (!shard) fail("cannot start a shard on {}: {}", label(index), problem);
          peers_[index].shard = shard;
          watch(shard, [=, this] { fail("{} has died or been cut off", label(index)); });
          if (std::ranges::all_of(peers_, [](const Peer& each) { return bool(each.shard); }))
            assign();
        });
  }
}

void Coordinator::assign() {
  const auto shard_at = [this](std::size_t stage) {
    return peers_[plan_.shards[stage].node].shard;
  };
  std::vector<NodeReport> reports;
  for (const Peer& peer : peers_) reports.push_back(*peer.report);
  const BatcherOptions batching =
      batching_for(first_plan, model_->spec, plan_, reports, options_.workload, options_.policy);
  scheduler_ = spawn_child(std::make_unique<Scheduler>(batching, shard_at(0), self(), observer_));
  const Handle feeder = spawn_child(std::make_unique<Feeder>(model_, self(), observer_));
  for (std::size_t stage = 0; stage < plan_.shards.size(); ++stage) {
    Assignment assignment{first_plan, model_->spec, plan_.shards[stage].shard, plan_.kv_pages};
    assignment.links_to_previous = stage > 0 && plan_.shards[stage - 1].links_to_next;
    assignment.links_to_next = plan_.shards[stage].links_to_next;
    Handle next = scheduler_;
    if (stage + 1 < plan_.shards.size()) {
      next = shard_at(stage + 1);
      const Member& member = options_.members[plan_.shards[stage + 1].node];
      if (const auto* address = std::get_if<Address>(&member.location)) {
        assignment.next_name = member.name;
        assignment.next_address = address->text();
      }
    }
    post(shard_at(stage), assignment, {feeder, next});
  }
}

std::optional<std::size_t> Coordinator::index_of(const Handle& actor) const {
  for (std::size_t index = 0; actor && index < peers_.size(); ++index) {
    if (peers_[index].node == actor || peers_[index].shard == actor) return index;
  }
  return std::nullopt;
}

std::string Coordinator::label(std::size_t index) const {
  const Member& member = options_.members[index];
  const auto* address = std::get_if<Address>(&member.location);
  return fmt::format("node {}{}", member.name, address == nullptr ? "" : " at " + address->text());
}

}  // namespace troupe
