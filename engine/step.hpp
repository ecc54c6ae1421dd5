#pragma once

#include <vector>

#include "kernels/prediction.hpp"
#include "models/sampling.hpp"

namespace troupe {

/// One sequence's part in a step: a prefill chunk, or one decode token.
struct SequenceStep {
  std::uint32_t first_position = 0;
  /// The last, here and in the history, may be an earlier_token() if one shard is the whole model.
  std::vector<Token> tokens;
  /// The sequence's KV pages, from position 0 to its last token here.
  std::vector<std::uint32_t> pages;
  /// The known next tokens of the last rows, before any row that is sampled.
  std::vector<Token> targets;
  /// Whether the last row chooses a token.
  bool samples = false;
  std::uint32_t top_logprobs = 0;
  Sampling sampling;
  /// The whole sequence, if a penalty needs it.
  std::vector<Token> history;

  std::size_t scored_rows() const { return targets.size() + (samples ? 1 : 0); }
};

/// A ragged batch on its way through the shards of a plan.
struct Step {
  std::uint64_t plan = 0;
  std::uint64_t id = 0;
  std::vector<SequenceStep> sequences;
  /// FP32 rows. Empty on the way to the first shard, and where a link carries them.
  std::vector<char> residual;
};

struct StepResult {
  std::uint64_t plan = 0;
  std::uint64_t id = 0;
  /// The scored rows of all sequences, in order.
  std::vector<Prediction> predictions;
};

}  // namespace troupe
