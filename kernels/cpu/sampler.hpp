#pragma once

#include "kernels/cpu/tier.hpp"

namespace troupe::cpu {

/// Chooses tokens. A choice depends only on the logits, the options, the history and the position.
class Sampler {
 public:
  explicit Sampler(std::size_t vocabulary);

  Token choose(const RowScores& scores, const Sampling& options, std::span<const Token> history,
               std::uint32_t position);

  /// The likeliest tokens, best first.
  std::vector<Candidate> likeliest(const RowScores& scores, std::size_t count);

 private:
  struct Entry {
    float value;
    Token token;

    /// Higher values first, and lower ids among equals.
    bool operator<(const Entry& other) const {
      return value > other.value || (value == other.value && token < other.token);
    }
  };

  std::span<const float> penalised(std::span<const float> logits, float penalty,
                                   std::span<const Token> history);
  void keep_highest(std::span<const float> logits, std::size_t count, float least);
  void keep_nucleus(float share);
  double total_weight() const;

  std::vector<float> penalised_;
  std::vector<Entry> entries_;
};

}  // namespace troupe::cpu
