#pragma once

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

/// Refuses a value outside its range, by name.
void check(const Sampling& sampling);

}  // namespace troupe
