#include "actors/roles/shard.hpp"

#include "actors/shell/system.hpp"
#include "kernels/error.hpp"
#include "messages/checks.hpp"

namespace troupe {
namespace {

// A scheduler keeps about one step per stage in flight.
constexpr std::size_t max_steps_queued = 1024;
constexpr const char* broken_link = "the connection has broken";

}  // namespace

/// The shard's side on the runner. It holds the executor weakly, so that the jobs of a shard that
/// has gone are skipped.
struct Shard::Worker {
  Handle shard;
  std::weak_ptr<Executor> borrowed;
  Runner* runner;

  void submit(std::function<void(const Worker&, Executor&)> job) const {
    runner->submit([worker = *this, job = std::move(job)] {
      try {
        if (const auto executor = worker.borrowed.lock()) job(worker, *executor);
      } catch (const std::exception& error) {
        const Failure failure{error.what(), dynamic_cast<const ModelError*>(&error) != nullptr};
        call<Shard>(worker.shard, [failure](Shard& role) { role.post(role.owner_, failure); });
      }
    });
  }

  void report_once_linked(Executor& executor) const {
    if (!executor.is_linked()) return submit(&Worker::report_once_linked);
    call<Shard>(shard, [](Shard& role) { role.post(role.owner_, ShardReady{}); });
  }

  /// Polls from the back of the runner's queue, so that a step that arrives meanwhile can start.
  void advance(Executor& executor) const {
    executor.advance([this](Departure departure) {
      Bytes output = std::visit([](auto& held) { return encode(std::move(held)); }, departure);
      call<Shard>(shard, [output = std::move(output)](Shard& role) mutable {
        --role.steps_queued_;
        role.post(role.next_, std::move(output));
      });
    });
    if (!executor.is_idle()) submit(&Worker::advance);
  }
};

void Shard::take_loan(Loan loan) {
  loan_ = std::move(loan);
  get_ready();
}

void Shard::start() {
  watch(node_, [this] { quit(); });
}

void Shard::receive(Envelope& envelope) {
  if (auto* step = std::get_if<Step>(&envelope.message)) {
    if (loan_.executor && step->plan == plan_) run(std::move(*step));
  } else if (const auto* assignment = std::get_if<Assignment>(&envelope.message)) {
    if (envelope.sender == owner_) assign(*assignment, envelope.handles);
  } else if (const auto* wanted = std::get_if<LinkWanted>(&envelope.message)) {
    if (envelope.sender == owner_) link(parse_address(wanted->address));
  } else if (auto* offer = std::get_if<LinkOffer>(&envelope.message); offer != nullptr && !offer_) {
    // It may overtake the assignment, which has another sender.
    offer_ = std::move(*offer);
    if (awaits_offer_) get_ready();
  }
}

void Shard::on_error(const std::string& text) {
  post(owner_, Failure{text});
}

void Shard::assign(const Assignment& assignment, const std::vector<Handle>& handles) {
  if (next_ || handles.size() != 2 || !handles[0] || !handles[1])
    fail("a shard takes one assignment, with two handles");
  check(assignment);
  plan_ = assignment.plan;
  next_ = handles[1];
  awaits_offer_ = assignment.links_to_previous;
  makes_offer_ = assignment.links_to_next;
  call<Node>(node_, [shard = self(), owner = owner_, feeder = handles[0],
                     program = lower(assignment.model, assignment.shard),
                     pages = assignment.kv_pages](Node& node) mutable {
    node.borrow(shard, owner, feeder, std::move(program), pages);
  });
  if (has_link_) watch(next_, [this] { lose_link(broken_link); });
}

/// Steps go straight to the next shard, never through the coordinator.
void Shard::link(const Address& address) {
  connect(address, link_timeout, [this](const Handle& node, const std::string& problem) {
    if (!node) return lose_link(problem);
    watch(node, [this] { lose_link(broken_link); });
    has_link_ = true;
    post(owner_, Linked{});
  });
}

/// A step may have been lost, so no later one may follow.
void Shard::lose_link(const std::string& text) {
  next_ = {};
  post(owner_, LinkLost{text});
}

void Shard::get_ready() {
  if (!loan_.executor || (awaits_offer_ && !offer_)) return;
  worker().submit([accepted = awaits_offer_ ? offer_ : std::nullopt, offers = makes_offer_](
                      const Worker& worker, Executor& executor) {
    if (accepted) executor.accept_link(accepted->id);
    if (offers) {
      call<Shard>(worker.shard, [offer = LinkOffer{executor.offer_link()}](Shard& role) {
        role.post(role.next_, offer);
      });
    }
    worker.report_once_linked(executor);
  });
}

void Shard::run(Step step) {
  if (steps_queued_ == max_steps_queued) fail("more than {} steps are queued", max_steps_queued);
  ++steps_queued_;
  worker().submit([step = std::move(step)](const Worker& worker, Executor& executor) mutable {
    const bool is_polled = !executor.is_idle();
    executor.submit(std::move(step));
    if (!is_polled) worker.advance(executor);
  });
}

Shard::Worker Shard::worker() const {
  return {self(), loan_.executor, loan_.runner};
}

}  // namespace troupe
