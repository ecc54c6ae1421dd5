// What a batcher asks of a draft model. That has a batcher of its own, whose prefix cache keeps
// each sequence's KV from one request to the next.
#include <algorithm>

#include "engine/batching/batcher.hpp"
#include "engine/batching/speculation.hpp"
#include "kernels/arithmetic.hpp"

namespace troupe {
namespace {

// A draft model that is further behind catches up while the sequence goes on without it.
constexpr std::size_t max_draft_lag = 2 * max_guesses;
// A match this sure is as good as a draft, and costs nothing.
constexpr double trusted_lookup_chance = 0.65;

Request draft_request(const Sequence& sequence, std::span<const Guess> guesses) {
  // With the same seed, two models that agree on the odds draw the same token.
  Request request{.sequence = sequence.request.sequence,
                  .prompt = sequence.history(),
                  .max_tokens = 1,
                  .sampling = sequence.request.sampling};
  for (const Guess& guess : guesses) request.prompt.push_back(guess.token);
  return request;
}

}  // namespace

std::vector<Request> Batcher::draft_requests() {
  using Draft = Sequence::Draft;
  // Draft tokens are asked for together, so that they share the draft model's steps.
  if (options_.policy.draft_cost == 0 || awaits_drafts()) return {};
  const std::size_t step_sequences = ceil_div(running_.size(), depth());
  const bool guesses = decoders() == running_.size();
  std::vector<Request> requests;
  for (Sequence& sequence : running_) {
    if (sequence.draft != Draft::idle || !sequence.decodes() || sequence.unsent() == 0) continue;
    if (!guesses || !wants_draft(sequence, step_sequences)) {
      sequence.draft = Draft::done;
      continue;
    }
    const bool lags = sequence.history().size() > sequence.draft_seen + max_draft_lag;
    if (!lags) sequence.guesser.drop_lookup();
    requests.push_back(draft_request(
        sequence, lags ? std::span<const Guess>() : std::span(sequence.guesser.guesses())));
    sequence.draft = lags ? Draft::catching_up : Draft::awaited;
    sequence.draft_seen = sequence.history().size();
  }
  return requests;
}

void Batcher::take_draft(SequenceId id, std::optional<Candidate> drafted) {
  using Draft = Sequence::Draft;
  Sequence* sequence = find(id);
  if (sequence == nullptr || sequence->draft == Draft::idle || sequence->draft == Draft::done)
    return;
  if (!drafted || static_cast<std::uint32_t>(drafted->token) >= options_.vocabulary) {
    sequence->draft = Draft::given_up;
    return;
  }
  if (sequence->draft == Draft::awaited && sequence->flights == 0)
    sequence->guesser.add_draft(*drafted);
  sequence->draft = Draft::idle;
}

bool Batcher::awaits_drafts() const {
  return std::ranges::count(running_, Sequence::Draft::awaited, &Sequence::draft) > 0;
}

bool Batcher::wants_draft(const Sequence& sequence, std::size_t step_sequences) const {
  std::span<const Guess> guesses = sequence.guesser.guesses();
  if (sequence.guesser.has_lookup()) {
    if (guesses.front().chance >= trusted_lookup_chance) return false;
    guesses = {};
  }
  return guesses.size() < sequence.room_for_guesses() &&
         pays_to_draft({guesses, row_work(sequence)}, sequence.guesser.draft_chance(),
                       step_sequences, options_.pace, options_.policy.draft_cost);
}

}  // namespace troupe
