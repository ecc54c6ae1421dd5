#pragma once

// How a logit changes before sampling, on the host and the GPU alike. Only a ban makes it infinite,
// so that any token that is allowed ranks above every one that is not.

#include <cfloat>
#include <limits>

#include "kernels/sampling.hpp"

namespace troupe {

constexpr float banned_logit = -std::numeric_limits<float>::infinity();

constexpr float kept_finite(float logit) {
  return logit < -FLT_MAX ? -FLT_MAX : logit > FLT_MAX ? FLT_MAX : logit;
}

constexpr float biased(float logit, float amount) {
  return amount == banned_logit ? amount : kept_finite(logit + amount);
}

/// Tokens below this logit are never drawn.
constexpr float least_drawn_logit(float peak, float temperature) {
  return kept_finite(peak + negligible_log_weight * temperature);
}

}  // namespace troupe
