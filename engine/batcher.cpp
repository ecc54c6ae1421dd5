#include "engine/batcher.hpp"

#include <cmath>
#include <iterator>
#include <utility>

#include "kernels/arithmetic.hpp"
#include "kernels/error.hpp"
#include "kernels/ops.hpp"

namespace troupe {
namespace {

template <class Item>
std::vector<Item> slice(const std::vector<Item>& items, std::size_t begin, std::size_t end) {
  return {items.data() + begin, items.data() + end};
}

}  // namespace

void Batcher::add(Request request) {
  check(request, options_.vocabulary, options_.context);
  Sequence sequence;
  if (const auto earlier = find(request.sequence); earlier != sequences_.end()) {
    // The last prompt token runs again even if it is cached, because its logits are needed.
    const auto& cached = earlier->request.prompt;
    const std::size_t shared = std::ranges::mismatch(cached, request.prompt).in1 - cached.begin();
    if (!request.scores_prompt) {
      sequence.sent = std::min({shared, earlier->sent, request.prompt.size() - 1});
    }
    sequence.pages.swap(earlier->pages);
    pool_.resize(sequence.pages, ceil_div(sequence.sent, page_tokens));
    clear(request.sequence);
  } else if (sequences_.size() == max_sequences) {
    const auto idle = std::ranges::find(sequences_, State::idle, &Sequence::state);
    if (idle == sequences_.end()) fail("{} requests are waiting already; try later", max_sequences);
    clear(idle->request.sequence);
  }
  sequence.prompt_length = request.prompt.size();
  // The last token of a request is predicted, but never fed back.
  sequence.end =
      std::min<std::size_t>(sequence.prompt_length + request.max_tokens, options_.context) - 1;
  sequence.request = std::move(request);
  sequences_.push_back(std::move(sequence));
}

void Batcher::cancel(SequenceId id) {
  if (const auto sequence = find(id); sequence != sequences_.end()) stop(*sequence);
}

void Batcher::clear(SequenceId id) {
  const auto sequence = find(id);
  if (sequence == sequences_.end()) return;
  sequence->sent = 0;
  stop(*sequence);
  sequences_.erase(sequence);
}

std::optional<Step> Batcher::next_step() {
  // One spare prefill step waits at the first stage, so that it never idles for a round trip.
  if (flights_.size() > options_.stages) return std::nullopt;
  admit();
  Step step{options_.plan, steps_made_};
  Flight flight{step.id};

  std::size_t decode_rows = 0;
  if (flights_.size() < options_.stages || options_.runs_ahead) {
    const std::size_t running = std::ranges::count(sequences_, State::running, &Sequence::state);
    const std::size_t share =
        std::min<std::size_t>(ceil_div(running, options_.stages), max_step_rows);
    for (Sequence& sequence : sequences_) {
      if (decode_rows == share) break;
      const bool is_ready = sequence.awaits_token() ? options_.runs_ahead
                                                    : sequence.decodes() && sequence.unsent() > 0;
      if (sequence.state != State::running || !is_ready) continue;
      take(sequence, 1, step, flight);
      ++decode_rows;
    }
  }
  std::size_t room = std::min(prefill_rows(), max_step_rows - decode_rows);
  for (Sequence& sequence : sequences_) {
    if (sequence.state != State::running || sequence.decodes()) continue;
    const std::size_t rows = std::min(room, sequence.unsent());
    if (rows > 0) take(sequence, rows, step, flight);
    room -= rows;
  }

  if (step.sequences.empty()) return std::nullopt;
  ++steps_made_;
  flights_.push_back(std::move(flight));
  return step;
}

std::vector<Output> Batcher::complete(StepResult result) {
  if (flights_.empty() || flights_.front().id != result.id)
    fail("step {} came back out of turn", result.id);
  const std::size_t expected = flights_.front().predictions;
  if (result.predictions.size() != expected) {
    fail("step {} came back with {} predictions, not {}", result.id, result.predictions.size(),
         expected);
  }
  const Flight flight = std::move(flights_.front());
  flights_.pop_front();

  std::vector<Output> outputs;
  auto next = std::make_move_iterator(result.predictions.begin());
  for (const Part& part : flight.parts) {
    const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(part.scored_rows));
    if (part.sequence == nullptr || part.scored_rows == 0) continue;
    Request& request = part.sequence->request;
    Output& output = outputs.emplace_back(Output{request.sequence, {first, next}});
    if (part.is_last) output.finish = Finish::length;
    if (part.samples) {
      const Token token = output.predictions.back().chosen.token;
      request.prompt.push_back(token);
      if (std::ranges::count(request.end_tokens, token) > 0) output.finish = Finish::stop;
    }
    if (output.finish != Finish::not_yet) stop(*part.sequence);
  }
  return outputs;
}

std::list<Batcher::Sequence>::iterator Batcher::find(SequenceId id) {
  return std::ranges::find(sequences_, id,
                           [](const Sequence& each) { return each.request.sequence; });
}

void Batcher::stop(Sequence& sequence) {
  sequence.state = State::idle;
  // A step that ran ahead may have cached a token that the history will now never get.
  sequence.sent = std::min(sequence.sent, sequence.request.prompt.size());
  pool_.resize(sequence.pages, ceil_div(sequence.sent, page_tokens));
  for (Flight& flight : flights_) {
    for (Part& part : flight.parts) {
      if (part.sequence == &sequence) part.sequence = nullptr;
    }
  }
}

/// Starts requests in order of arrival, each with all the pages that it can come to need.
void Batcher::admit() {
  for (Sequence& sequence : sequences_) {
    if (sequence.state != State::waiting) continue;
    const std::size_t needed = ceil_div(sequence.end, page_tokens);
    const auto fits = [&] { return sequence.pages.size() + pool_.free() >= needed; };
    for (Sequence& other : sequences_) {
      if (fits()) break;
      if (other.state == State::running || &other == &sequence) continue;
      other.sent = 0;
      pool_.resize(other.pages, 0);
    }
    if (!fits()) return;
    pool_.resize(sequence.pages, needed);
    sequence.state = State::running;
  }
}

/// A pipeline idles for one chunk per further stage, so chunks shrink with its depth, down to the
/// size at which a stage still computes for longer than it takes to read its weights.
std::size_t Batcher::prefill_rows() const {
  if (options_.prefill_chunk != 0) return options_.prefill_chunk;
  if (options_.stages == 1) return max_step_rows;
  std::size_t prompts = 0;
  for (const Sequence& sequence : sequences_) {
    if (sequence.state == State::running && !sequence.decodes()) prompts += sequence.prompt_length;
  }
  // With 16-bit weights a row does one FLOP per byte. Reading hides well behind 2.5 times as much.
  const auto least = static_cast<std::size_t>(
      std::fmax(1, std::fmin(2.5 * options_.flops_per_byte, max_step_rows)));
  const std::size_t share =
      std::min<std::size_t>(prompts / (32 * (options_.stages - 1)), max_step_rows / 4);

  return round_up(std::max(least, share), tile_rows);
}

void Batcher::take(Sequence& sequence, std::size_t rows, Step& step, Flight& flight) {
  const Request& request = sequence.request;
  const std::size_t begin = sequence.sent;
  const std::size_t end = begin + rows;
  const bool is_ahead = sequence.awaits_token();
  SequenceStep part{.first_position = static_cast<std::uint32_t>(begin),
                    .tokens = is_ahead ? std::vector{earlier_token(sequence.sampled_index)}
                                       : slice(request.prompt, begin, end),
                    .pages = slice(sequence.pages, 0, ceil_div(end, page_tokens)),
                    .samples = end >= request.prompt.size(),
                    .top_logprobs = request.top_logprobs,
                    .sampling = request.sampling};
  if (request.scores_prompt && begin < sequence.prompt_length) {
    part.targets = slice(request.prompt, begin + 1, std::min(end + 1, sequence.prompt_length));
  }
  if (part.samples && request.sampling.repetition_penalty != 1) {
    part.history = request.prompt;
    if (is_ahead) part.history.push_back(part.tokens.back());
  }
  flight.predictions += part.scored_rows();
  if (part.samples) sequence.sampled_index = flight.predictions - 1;
  sequence.sent = end;
  flight.parts.push_back({&sequence, part.scored_rows(), part.samples, end == sequence.end});
  step.sequences.push_back(std::move(part));
}

}  // namespace troupe
