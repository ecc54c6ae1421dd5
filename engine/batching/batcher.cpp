// A batcher's requests and pages. What goes into a step is in step_making.cpp.
#include "engine/batching/batcher.hpp"

#include <algorithm>

#include "kernels/error.hpp"

namespace troupe {
namespace {

// Leaves room in a step for a prompt's chunk beside every decode row.
constexpr std::size_t max_running = max_step_rows * 3 / 4;

}  // namespace

void Batcher::add(Request request) {
  const std::uint32_t limit = options_.slides ? max_sliding_tokens : options_.context;
  check(request, options_.vocabulary, limit);
  cancel(request.sequence);
  if (running_.size() + waiting_.size() + stranded_.size() == max_sequences)
    fail("{} requests are waiting already; try later", max_sequences);
  waiting_.emplace_back(std::move(request), limit, cache_,
                        options_.slides ? options_.context / page_tokens : 0);
}

void Batcher::cancel(SequenceId id) {
  if (Sequence* sequence = find(id)) remove(*sequence);
}

std::vector<SequenceId> Batcher::cancel_all() {
  std::vector<SequenceId> ids;
  for (Sequences* list : {&running_, &waiting_, &stranded_}) {
    for (; !list->empty(); remove(list->front())) ids.push_back(list->front().request.sequence);
  }
  return ids;
}

std::vector<SequenceId> Batcher::cancel_stranded(double now_s) {
  std::vector<SequenceId> ids;
  for (const Sequence& sequence : stranded_) {
    if (now_s - sequence.stranded_s.value_or(now_s) >= options_.policy.patience_s)
      ids.push_back(sequence.request.sequence);
  }
  for (const SequenceId id : ids) cancel(id);
  return ids;
}

void Batcher::restart(const BatcherOptions& options) {
  while (!running_.empty()) evict(std::prev(running_.end()));
  waiting_.splice(waiting_.begin(), stranded_);
  for (Sequence& sequence : waiting_) sequence.flights = sequence.guesses_sent = 0;
  flights_.clear();
  options_ = options;
  cache_ = PageCache(options.kv_pages);
}

std::vector<Output> Batcher::complete(StepResult result, double now_s) {
  if (flights_.empty() || flights_.front().id != result.id)
    fail("step {} came back out of turn", result.id);
  const Flight& flight = flights_.front();
  if (result.predictions.size() != flight.predictions) {
    fail("step {} came back with {} predictions, not {}", result.id, result.predictions.size(),
         flight.predictions);
  }
  for (const auto& [chosen, top] : result.predictions) {
    if (top.size() > max_top_logprobs)
      fail("step {} came back with too many candidates", result.id);
    check_tokens({&chosen.token, 1}, options_.vocabulary);
    for (const Candidate& candidate : top) check_tokens({&candidate.token, 1}, options_.vocabulary);
  }
  if (flight.is_alone) options_.pace.observe(flight.work, now_s - flight.start_s);

  std::vector<Output> outputs;
  std::span<Prediction> rest = result.predictions;
  for (const auto& [sequence, scored_rows, samples] : flight.parts) {
    const std::span<Prediction> own = rest.first(scored_rows);
    rest = rest.subspan(scored_rows);
    if (sequence == nullptr) continue;
    --sequence->flights;
    if (own.empty()) continue;
    const Output& output = outputs.emplace_back(sequence->accept(own, samples));
    if (samples > 1) totals_.accepted_tokens += output.predictions.size() - 1;
    if (output.finish != Finish::not_yet) {
      remove(*sequence);
    } else if (samples > 0) {
      publish(*sequence);
      if (options_.policy.looks_up) sequence->guesser.look_up(sequence->history());
      if (sequence->draft == Sequence::Draft::done) sequence->draft = Sequence::Draft::idle;
    }
  }
  flights_.pop_front();
  return outputs;
}

Load Batcher::load() const {
  Load load = totals_;
  load.running = running_.size();
  load.waiting = waiting_.size() + stranded_.size();
  load.kv_pages = options_.kv_pages;
  load.kv_pages_used = cache_.used();
  load.kv_pages_cached = cache_.cached();
  return load;
}

Sequence* Batcher::find(SequenceId id) {
  for (Sequences* list : {&running_, &waiting_, &stranded_}) {
    for (Sequence& sequence : *list) {
      if (sequence.request.sequence == id) return &sequence;
    }
  }
  return nullptr;
}

void Batcher::remove(Sequence& sequence) {
  publish(sequence);
  for (Flight& flight : flights_) {
    for (Part& part : flight.parts) {
      if (part.sequence == &sequence) part.sequence = nullptr;
    }
  }
  for (Sequences* list : {&running_, &waiting_, &stranded_}) {
    if (list->remove_if([gone = &sequence](const Sequence& each) { return &each == gone; }) > 0)
      return;
  }
}

void Batcher::publish(Sequence& sequence) {
  // A step that runs ahead caches a token that the history does not have yet.
  const std::span<const Token> history = sequence.history();
  if (options_.policy.caches_prefixes)
    sequence.pages.publish(history.first(std::min(sequence.sent, history.size())));
}

/// Takes the pages of a running sequence. Its steps in flight still count.
void Batcher::evict(Sequences::iterator sequence) {
  sequence->pages.clear();
  sequence->sent = 0;
  sequence->is_running = false;
  sequence->is_resumed = true;
  waiting_.splice(waiting_.begin(), running_, sequence);
}

bool Batcher::fits_alone(const Sequence& sequence) const {
  const std::size_t positions = std::min(sequence.history().size(), sequence.end);
  return options_.slides || positions <= std::size_t{options_.kv_pages} * page_tokens;
}

/// Starts requests in order of arrival, while there are pages for all that is known of them.
void Batcher::admit(double now_s) {
  // One that outgrows the cache has all of it by then, and so is the oldest.
  if (!running_.empty() && !fits_alone(running_.front())) evict(running_.begin());
  const auto lacking = [](const Sequence& sequence) {
    return sequence.pages.lacking(std::min(sequence.history().size(), sequence.end));
  };
  std::size_t promised = 0;
  for (const Sequence& sequence : running_) promised += lacking(sequence);
  while (!waiting_.empty() && running_.size() < max_running && waiting_.front().flights == 0) {
    Sequence& sequence = waiting_.front();
    if (!fits_alone(sequence)) {
      sequence.stranded_s = sequence.stranded_s.value_or(now_s);
      stranded_.splice(stranded_.end(), waiting_, waiting_.begin());
      continue;
    }
    sequence.stranded_s.reset();
    const std::size_t held = sequence.pages.adopt_pages(sequence.skippable(), 0);
    // Some room to grow, so that a request is not started only to be preempted.
    const std::size_t headroom = std::min<std::size_t>(running_.size(), options_.kv_pages / 16);
    promised += lacking(sequence);
    if (promised + headroom > cache_.available()) return sequence.pages.clear();
    sequence.skip_to(held);
    sequence.is_running = true;
    running_.splice(running_.end(), waiting_, waiting_.begin());
  }
}

/// Preempts younger sequences until there are pages for some more rows. So the oldest always ends.
bool Batcher::make_room(Sequence& sequence, std::size_t rows, const Step& step) {
  while (sequence.pages.lacking(sequence.sent + rows) > cache_.available()) {
    const auto youngest = std::prev(running_.end());
    if (&*youngest == &sequence || youngest->last_step == step.id) return false;
    evict(youngest);
    ++totals_.preemptions;
  }
  return true;
}

}  // namespace troupe
