#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/sampling.hpp"
#include "kernels/token.hpp"

namespace troupe {

/// Stands for the token that the step before samples in its prediction `index`, so that a step can
/// be made before that token has left the device.
constexpr Token earlier_token(std::uint32_t index) {
  return -1 - static_cast<Token>(index);
}

/// The index behind an earlier_token(), or nothing for a token of the vocabulary.
constexpr std::optional<std::uint32_t> earlier_index(Token token) {
  return token < 0 ? std::optional<std::uint32_t>(-1 - token) : std::nullopt;
}

/// An addition to one token's logit. Minus infinity bans the token.
struct Bias {
  Token token = 0;
  float amount = 0;
};

/// What is asked of one row's logits.
struct Question {
  /// The token to score. Without it, one is sampled.
  std::optional<Token> target;
  std::uint32_t top_logprobs = 0;
  Sampling sampling;
  /// What a repetition penalty applies to. The last may be an earlier_token().
  std::span<const Token> history;
  /// Where the sampled token will stand.
  std::uint32_t position = 0;
  /// Added after the repetition penalty. No token is here twice.
  std::span<const Bias> biases;
  /// Bit t % 8 of byte t / 8 says whether token t may be sampled. Empty allows all.
  std::span<const std::uint8_t> allowed;
};

struct Candidate {
  Token token = 0;
  float logprob = 0;
};

/// A scored row: its target or sampled token, and the likeliest ones.
struct Prediction {
  /// Its logprob is NaN if any logit is not finite.
  Candidate chosen;
  std::vector<Candidate> top;
};

}  // namespace troupe
