#pragma once

#include <ostream>

#include "tests/simulation/traffic.hpp"

namespace troupe::test {

struct Verdict {
  /// The first broken promise, or nothing.
  std::string violation;
  std::uint64_t trace = 0;
};

/// Draws a cluster, its traffic and its faults from a seed, runs them, heals everything, and checks
/// that service comes back whole. One seed in a hundred has 64 nodes. `story` gets each fault and
/// each change of plan.
Verdict run_scenario(std::uint32_t seed, Tally& tally, std::ostream* story = nullptr);

}  // namespace troupe::test
