#include "actors/roles/shard.hpp"

#include "actors/shell/system.hpp"
#include "kernels/error.hpp"

namespace troupe {
namespace {

// A scheduler keeps about one step per stage in flight.
constexpr std::size_t max_steps_queued = 1024;

}  // namespace

void Shard::take_loan(Loan loan) {
  loan_ = std::move(loan);
  report_if_ready();
}

void Shard::start() {
  watch(node_, [this] { quit(); });
}

void Shard::receive(Envelope& envelope) {
  if (auto* step = std::get_if<Step>(&envelope.message)) {
    if (loan_.executor && step->plan == plan_) run(std::move(*step));
  } else if (const auto* assignment = std::get_if<Assignment>(&envelope.message)) {
    if (envelope.sender == owner_) assign(*assignment, envelope.handles);
  }
}

void Shard::on_error(const std::string& text) {
  post(owner_, Failure{text});
}

void Shard::assign(const Assignment& assignment, const std::vector<Handle>& handles) {
  if (next_ || handles.size() != 2) fail("a shard takes one assignment, with two handles");
  plan_ = assignment.plan;
  next_ = handles[1];
  call<Node>(node_, [shard = self(), owner = owner_, feeder = handles[0],
                     program = lower(assignment.model, assignment.shard),
                     pages = assignment.kv_pages](Node& node) mutable {
    node.borrow(shard, owner, feeder, std::move(program), pages);
  });
  linked_ = assignment.next_address.empty();
  if (!linked_) link(assignment.next_name, parse_address(assignment.next_address), 2);
}

/// Without a link of its own, CAF would route this shard's output through the coordinator.
void Shard::link(const std::string& name, const Address& address, int attempts_left) {
  connect(address, link_timeout, [=, this](const Handle& node, const std::string& problem) {
    // A heartbeat that falls within a handshake drops the connection.
    if (!node && attempts_left > 0) return link(name, address, attempts_left - 1);
    if (!node) fail("cannot reach node {} at {}: {}", name, address.text(), problem);
    watch(node,
          [=] { fail("node {} at {} has died or been cut off from it", name, address.text()); });
    linked_ = true;
    report_if_ready();
  });
}

void Shard::report_if_ready() {
  if (linked_ && loan_.executor) post(owner_, ShardReady{});
}

void Shard::run(Step step) {
  if (steps_queued_ == max_steps_queued) fail("more than {} steps are queued", max_steps_queued);
  ++steps_queued_;
  // The job holds the executor weakly, so that steps of a shard that has gone are skipped.
  loan_.runner->submit([borrowed = std::weak_ptr(loan_.executor), shard = self(),
                        step = std::move(step)]() mutable {
    const auto executor = borrowed.lock();
    if (!executor) return;
    try {
      std::optional<StepResult> result = executor->run(step);
      Bytes output = result ? encode(*std::move(result)) : encode(std::move(step));
      call<Shard>(shard, [output = std::move(output)](Shard& role) mutable {
        --role.steps_queued_;
        role.post(role.next_, std::move(output));
      });
    } catch (const std::exception& error) {
      call<Shard>(shard, [text = std::string(error.what())](Shard& role) { role.on_error(text); });
    }
  });
}

}  // namespace troupe
