#pragma once

#include <deque>
#include <list>

#include "engine/batching/options.hpp"
#include "engine/batching/sequence.hpp"

namespace troupe {

/// Turns requests into steps that keep every stage busy. It holds all token history.
///
/// Shards run steps in the order that they were made. So a chunk may follow the one before it at
/// once, and a page may be shared or given away while older steps are still on their way.
class Batcher {
 public:
  explicit Batcher(const BatcherOptions& options)
      : options_(options), cache_(options.kv_pages), steerer_(options.vocabulary) {}

  /// Queues a request. It replaces an unfinished one of the same sequence.
  void add(Request request);

  /// Ends a sequence's request, if it has one, and frees its pages.
  void cancel(SequenceId id);

  /// Ends every request, and says which there were.
  std::vector<SequenceId> cancel_all();

  /// Whether a request waits for a plan with a larger cache.
  bool has_stranded() const { return !stranded_.empty(); }
  /// Ends those that have waited out the patience, and says which they were.
  std::vector<SequenceId> cancel_stranded(double now_s);

  /// Gives up the steps in flight and the cache, to go on with every request on a new plan of the
  /// same context.
  void restart(const BatcherOptions& options);

  /// Nothing if no work is ready or enough steps are in flight. Times are on any steady clock.
  std::optional<Step> next_step(double now_s = 0);

  /// Takes the result of the oldest step in flight.
  std::vector<Output> complete(StepResult result, double now_s = 0);

  /// What the draft model should compute next. Ask before next_step(), and answer each request.
  std::vector<Request> draft_requests();
  /// The draft model's token for a sequence, or nothing if it could not give one.
  void take_draft(SequenceId id, std::optional<Candidate> drafted);

  Load load() const;

 private:
  using Sequences = std::list<Sequence>;

  struct Part {
    /// Null once the request has ended.
    Sequence* sequence;
    std::size_t scored_rows;
    std::size_t samples;
  };

  struct Flight {
    std::uint64_t id;
    double start_s;
    /// Whether no other step was on the route.
    bool is_alone;
    std::vector<Part> parts;
    std::size_t predictions = 0;
    std::size_t rows = 0;
    double work = 0;
  };

  Sequence* find(SequenceId id);
  void remove(Sequence& sequence);
  void publish(Sequence& sequence);
  void evict(Sequences::iterator sequence);
  bool fits_alone(const Sequence& sequence) const;
  void admit(double now_s);
  bool make_room(Sequence& sequence, std::size_t rows, const Step& step);

  std::size_t decoders() const;
  std::size_t depth() const;
  double row_work(const Sequence& sequence) const;
  void add_decode_rows(Step& step, Flight& flight);
  void add_prefill_rows(Step& step, Flight& flight);
  std::size_t prefill_rows() const;
  double prefill_work(const Flight& flight, std::size_t prompts) const;
  void take(Sequence& sequence, std::size_t rows, std::size_t guesses, Step& step, Flight& flight);
  bool awaits_drafts() const;
  bool wants_draft(const Sequence& sequence, std::size_t step_sequences) const;

  BatcherOptions options_;
  PageCache cache_;
  Steerer steerer_;
  /// Each in order of arrival, and all that run came before all that wait.
  Sequences running_;
  Sequences waiting_;
  Sequences stranded_;
  std::deque<Flight> flights_;
  Load totals_;
};

}  // namespace troupe
