#pragma once

// The rules of sampling that the host and the GPU share.

#include <cstdint>

namespace troupe {

/// How to choose a token. The fields apply in this order.
struct Sampling {
  /// Over the prompt and the output; 1 for none.
  float repetition_penalty = 1;
  /// 0 is greedy.
  float temperature = 0;
  /// 0 for all.
  std::uint32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  std::uint64_t seed = 0;
};

constexpr std::uint32_t max_top_logprobs = 1024;

/// All tokens this far below the best have less than a millionth of its weight together.
constexpr float negligible_log_weight = -26;

constexpr float penalise(float logit, float repetition_penalty) {
  return logit > 0 ? logit / repetition_penalty : logit * repetition_penalty;
}

/// SplitMix64 at a counter, in [0, 1). There is no state for batching or replay to disturb.
constexpr double uniform(std::uint64_t seed, std::uint64_t position) {
  const auto mix = [](std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  };
  return static_cast<double>(mix(mix(seed) + (position + 1) * 0x9E3779B97F4A7C15) >> 11) * 0x1p-53;
}

}  // namespace troupe
