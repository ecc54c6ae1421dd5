#pragma once

#include "engine/batching/options.hpp"
#include "engine/request.hpp"

namespace troupe::test {

/// Stands in for a route of shards. Its "KV" is a hash of all that a token has seen, so a stale,
/// misplaced or overwritten page changes every later prediction. Its text tends to repeat itself.
class HashingWorkers {
 public:
  explicit HashingWorkers(const BatcherOptions& options);

  StepResult run(const Step& step);

  /// What a request must get, worked out with no pages, steps or guesses.
  std::vector<Prediction> expected(const Request& request) const;

 private:
  struct Slot {
    std::uint64_t hash = 0;
    /// The position that its key is rotated to.
    std::uint64_t rotation = 0;
  };

  /// A hash of a sequence's first `count` slots.
  std::uint64_t seen(const SequenceStep& sequence, std::size_t count) const;
  Prediction predict(std::uint64_t hash, Token token, std::optional<Token> target,
                     const Steering& steering) const;

  BatcherOptions options_;
  std::vector<Slot> slots_;
  std::vector<Prediction> last_;
};

}  // namespace troupe::test
