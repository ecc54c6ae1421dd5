#include "actors/roles/scheduler.hpp"

#include "kernels/error.hpp"

namespace troupe {

void Scheduler::submit(std::vector<Request> requests) {
  for (Request& request : requests) {
    const SequenceId sequence = request.sequence;
    try {
      batcher_.add(std::move(request));
    } catch (const Error& error) {
      observer_(Refused{sequence, error.what()});
    }
  }
  send_steps();
}

void Scheduler::cancel(SequenceId sequence) {
  batcher_.cancel(sequence);
  observer_(Output{sequence, {}, Finish::cancelled});
  send_steps();
}

void Scheduler::clear(SequenceId sequence) {
  batcher_.clear(sequence);
  send_steps();
}

void Scheduler::receive(Envelope& envelope) {
  auto* result = std::get_if<StepResult>(&envelope.message);
  if (result == nullptr || result->plan != plan_) return;
  std::vector<Output> outputs = batcher_.complete(std::move(*result));
  // The pipeline comes first: waking the client takes time.
  send_steps();
  for (Output& output : outputs) observer_(std::move(output));
}

void Scheduler::on_error(const std::string& text) {
  post(coordinator_, Failure{text});
}

void Scheduler::send_steps() {
  while (std::optional<Step> step = batcher_.next_step()) post(first_shard_, *std::move(step));
}

}  // namespace troupe
