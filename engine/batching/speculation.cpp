#include "engine/batching/speculation.hpp"

#include <algorithm>

namespace troupe {
namespace {

// What even a free row costs, as a share of its arithmetic: its attention, its logits, its
// sampling.
constexpr double row_overhead = 0.15;

double seconds(const Pace& pace, double work) {
  return pace.step_s(work) + row_overhead * work * pace.row_s;
}

}  // namespace

std::vector<std::size_t> guesses_to_check(std::span<const Prospect> prospects, const Pace& pace,
                                          std::size_t most_rows) {
  struct Option {
    double chance;
    std::size_t prospect;
  };
  std::vector<Option> options;
  double work = 0;
  for (std::size_t index = 0; index < prospects.size(); ++index) {
    work += prospects[index].row_work;
    for (const Guess& guess : prospects[index].guesses) options.push_back({guess.chance, index});
  }
  std::ranges::sort(options, std::greater(), &Option::chance);

  std::vector<std::size_t> counts(prospects.size());
  auto tokens = static_cast<double>(prospects.size());
  std::size_t rows = prospects.size();
  for (const auto& [chance, prospect] : options) {
    const double more_work = work + prospects[prospect].row_work;
    if (++rows > most_rows) break;
    if ((tokens + chance) / seconds(pace, more_work) <= tokens / seconds(pace, work)) break;
    tokens += chance;
    work = more_work;
    ++counts[prospect];
  }
  return counts;
}

bool pays_to_draft(Prospect prospect, double chance, std::size_t sequences, const Pace& pace,
                   double draft_cost) {
  const double work = static_cast<double>(sequences) * prospect.row_work;
  const auto round_s = [&](std::size_t count) {
    const auto drafts = static_cast<double>(count);
    return seconds(pace, work * (1 + drafts)) + drafts * draft_cost * pace.compute_s(work);
  };
  double tokens = 1;
  for (const Guess& guess : prospect.guesses) tokens += guess.chance;
  const std::size_t count = prospect.guesses.size();
  const double gain = chance * (count == 0 ? 1 : prospect.guesses.back().chance);
  return (tokens + gain) / round_s(count + 1) > tokens / round_s(count);
}

}  // namespace troupe
