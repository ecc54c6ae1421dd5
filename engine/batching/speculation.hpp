#pragma once

// How far guessing pays.

#include "engine/batching/guesser.hpp"
#include "engine/batching/pace.hpp"

namespace troupe {

/// One decode row of a step, and what could follow it.
struct Prospect {
  std::span<const Guess> guesses;
  /// The cost of each of its rows, as Pace::work_at gives it.
  double row_work;
};

/// How many of each prospect's guesses to check, for the most tokens per second.
std::vector<std::size_t> guesses_to_check(std::span<const Prospect> prospects, const Pace& pace,
                                          std::size_t most_rows);

/// Whether one more draft token pays, which is right with `chance`, if each of a step's `sequences`
/// stands as this one does.
bool pays_to_draft(Prospect prospect, double chance, std::size_t sequences, const Pace& pace,
                   double draft_cost);

}  // namespace troupe
