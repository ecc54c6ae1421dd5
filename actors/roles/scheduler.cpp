#include "actors/roles/scheduler.hpp"

#include <utility>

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
  end_draft(sequence);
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
  for (Output& output : outputs) {
    if (output.finish != Finish::not_yet) end_draft(output.sequence);
    observer_(std::move(output));
  }
}

void Scheduler::on_error(const std::string& text) {
  post(coordinator_, Failure{text});
}

void Scheduler::send_steps() {
  if (!first_shard_) return;
  std::vector<Request> drafts = drafter_ ? batcher_.draft_requests() : std::vector<Request>();
  while (std::optional<Step> step = batcher_.next_step(now_s()))
    post(first_shard_, *std::move(step));
  watch_stranded();
  if (drafts.empty()) return;
  call<Scheduler>(drafter_, [drafts = std::move(drafts)](Scheduler& drafter) mutable {
    drafter.submit(std::move(drafts));
  });
}

/// The draft model may still be catching up with a long prompt.
void Scheduler::end_draft(SequenceId sequence) {
  call<Scheduler>(drafter_, [sequence](Scheduler& drafter) { drafter.cancel(sequence); });
}

void Scheduler::watch_stranded() {
  if (!batcher_.has_stranded() || std::exchange(watches_stranded_, true)) return;
  after(std::chrono::milliseconds(250), [this] {
    watches_stranded_ = false;
    const std::string text = fmt::format(
        "the nodes that are left hold {} tokens, too few for this request; bring the others back, "
        "or shorten it",
        std::uint64_t{batcher_.load().kv_pages} * page_tokens);
    for (const SequenceId sequence : batcher_.cancel_stranded(now_s()))
      observer_(Refused{sequence, text, true});
    watch_stranded();
  });
}

double Scheduler::now_s() const {
  return std::chrono::duration<double>(now()).count();
}

}  // namespace troupe
