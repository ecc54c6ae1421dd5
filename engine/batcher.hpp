#pragma once

#include <algorithm>
#include <deque>
#include <list>
#include <optional>

#include "engine/page_pool.hpp"
#include "engine/request.hpp"

namespace troupe {

/// The most sequences that may run, wait or hold a cache at once.
constexpr std::size_t max_sequences = 4096;

struct BatcherOptions {
  std::uint64_t plan = 0;
  std::uint32_t stages = 1;
  std::uint32_t vocabulary = 0;
  std::uint32_t context = 0;
  /// At least enough for one full context.
  std::uint32_t kv_pages = 0;
  /// The most prompt tokens in one step; 0 chooses by the pipeline's depth.
  std::uint32_t prefill_chunk = 0;
  /// Whether to make a sequence's next step before its last token is back. It needs one stage.
  bool runs_ahead = false;
  /// The highest of any stage's device.
  double flops_per_byte = 0;
};

/// Turns requests into steps that keep every stage busy. It holds all token history.
///
/// Shards run steps in the order that they were made. So a chunk may follow the one before it at
/// once, and a page may be given to another sequence while older steps are still on their way.
class Batcher {
 public:
  explicit Batcher(const BatcherOptions& options) : options_(options), pool_(options.kv_pages) {}

  /// Queues a request. It replaces an unfinished one of the same sequence.
  void add(Request request);

  /// Ends a sequence's request, if it has one. Its cache stays until its pages are needed.
  void cancel(SequenceId id);

  /// Ends a sequence's request and frees its cache.
  void clear(SequenceId id);

  /// Nothing if no work is ready or enough steps are in flight.
  std::optional<Step> next_step();

  /// Takes the result of the oldest step in flight.
  std::vector<Output> complete(StepResult result);

  std::uint32_t pages_used() const { return pool_.used(); }

 private:
  enum class State { waiting, running, idle };

  struct Sequence {
    /// Its prompt grows into the whole history.
    Request request;
    State state = State::waiting;
    std::size_t prompt_length = 0;
    /// The positions that the request will ever put in the cache.
    std::size_t end = 0;
    /// The positions that steps have covered, finished or not.
    std::size_t sent = 0;
    std::vector<std::uint32_t> pages;
    /// Which prediction of its latest step is its sampled token.
    std::uint32_t sampled_index = 0;

    std::size_t unsent() const {
      return std::max(std::min(request.prompt.size(), end), sent) - sent;
    }
    /// Its next input is the token that a step in flight samples.
    bool awaits_token() const { return sent == request.prompt.size() && sent < end; }
    bool decodes() const { return request.prompt.size() > prompt_length; }
  };

  struct Part {
    /// Null once the request has ended.
    Sequence* sequence;
    std::size_t scored_rows;
    bool samples;
    bool is_last;
  };

  struct Flight {
    std::uint64_t id;
    std::vector<Part> parts;
    std::size_t predictions = 0;
  };

  std::list<Sequence>::iterator find(SequenceId id);
  void stop(Sequence& sequence);
  void admit();
  std::size_t prefill_rows() const;
  void take(Sequence& sequence, std::size_t rows, Step& step, Flight& flight);

  BatcherOptions options_;
  PagePool pool_;
  /// In order of arrival.
  std::list<Sequence> sequences_;
  std::deque<Flight> flights_;
  std::uint64_t steps_made_ = 0;
};

}  // namespace troupe
