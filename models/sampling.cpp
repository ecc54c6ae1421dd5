#include "models/sampling.hpp"

#include <cmath>

#include "kernels/error.hpp"

namespace troupe {

void check(const Sampling& sampling) {
  const auto require = [](bool holds, const char* name, float value, const char* range) {
    if (!holds || !std::isfinite(value)) fail("{} is {}, but must be {}", name, value, range);
  };
  require(sampling.repetition_penalty > 0, "repetition_penalty", sampling.repetition_penalty,
          "above 0");
  require(sampling.temperature >= 0, "temperature", sampling.temperature, "0 or more");
  require(sampling.top_p >= 0 && sampling.top_p <= 1, "top_p", sampling.top_p, "from 0 to 1");
  require(sampling.min_p >= 0 && sampling.min_p <= 1, "min_p", sampling.min_p, "from 0 to 1");
}

}  // namespace troupe
