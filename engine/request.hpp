#pragma once

#include <span>

#include "engine/step.hpp"

namespace troupe {

/// Chosen by the client. A later request with the same id reuses what the cache has of its prompt.
using SequenceId = std::uint64_t;

struct Request {
  SequenceId sequence = 0;
  std::vector<Token> prompt;
  /// The end of the context stops generation too.
  std::uint32_t max_tokens = 0;
  /// Predicts each prompt token after the first, before any new ones.
  bool scores_prompt = false;
  std::uint32_t top_logprobs = 0;
  Sampling sampling;
  std::vector<Token> end_tokens;
};

enum class Finish : std::uint8_t { not_yet, stop, length, cancelled };

/// What one step added to a request's answer.
struct Output {
  SequenceId sequence = 0;
  std::vector<Prediction> predictions;
  Finish finish = Finish::not_yet;
};

void check_tokens(std::span<const Token> tokens, std::uint32_t vocabulary);

/// Refuses a request that cannot be served as it stands. A prompt is never cut.
void check(const Request& request, std::uint32_t vocabulary, std::uint32_t context);

}  // namespace troupe
