#include "actors/roles/scheduler.hpp"

#include "kernels/error.hpp"

namespace troupe {

void Scheduler::submit(std::vector<Request> requests) {
  for (Request& request : requests) {
    const SequenceId sequence = request.sequence;
    try {
      if (unavailable_) throw Error(*unavailable_);
      batcher_.add(std::move(request));
    } catch (const Error& error) {
      observer_(Refused{sequence, error.what(), unavailable_.has_value()});
    }
  }
  send_steps();
}

void Scheduler::cancel(SequenceId sequence) {
  batcher_.cancel(sequence);
  observer_(Output{sequence, {}, Finish::cancelled});
  send_steps();
}

void Scheduler::pause() {
  first_shard_ = {};
}

void Scheduler::give_up(std::string text) {
  for (const SequenceId sequence : batcher_.cancel_all()) observer_(Refused{sequence, text, true});
  unavailable_ = std::move(text);
}

void Scheduler::resume(const BatcherOptions& options, Handle first_shard) {
  plan_ = options.plan;
  batcher_.restart(options);
  first_shard_ = std::move(first_shard);
  unavailable_.reset();
  send_steps();
}

void Scheduler::take_draft(SequenceId sequence, std::optional<Candidate> drafted) {
  batcher_.take_draft(sequence, drafted);
  send_steps();
}

void Scheduler::receive(Envelope& envelope) {
  auto* result = std::get_if<StepResult>(&envelope.message);
  if (result == nullptr || result->plan != plan_ || !first_shard_) return;
  std::vector<Output> outputs = batcher_.complete(std::move(*result), now_s());
  // The pipeline comes first: waking the client takes time.
  send_steps();
  for (Output& output : outputs) observer_(std::move(output));
}

void Scheduler::on_error(const std::string& text) {
  post(coordinator_, Failure{text});
}

void Scheduler::send_steps() {
  if (!first_shard_) return;
  std::vector<Request> drafts = drafter_ ? batcher_.draft_requests() : std::vector<Request>();
  while (std::optional<Step> step = batcher_.next_step(now_s()))
    post(first_shard_, *std::move(step));
  if (drafts.empty()) return;
  call<Scheduler>(drafter_, [drafts = std::move(drafts)](Scheduler& drafter) mutable {
    drafter.submit(std::move(drafts));
  });
}

double Scheduler::now_s() const {
  return std::chrono::duration<double>(now()).count();
}

}  // namespace troupe
