#include "kernels/cpu/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace troupe::cpu {

Sampler::Sampler(std::size_t vocabulary) : penalised_(vocabulary) {
  entries_.reserve(vocabulary);
}

Token Sampler::choose(const RowScores& scores, const Sampling& options,
                      std::span<const Token> history, std::uint32_t position) {
  std::span<const float> logits = scores.logits;
  Token best = scores.best;
  if (options.repetition_penalty != 1) {
    logits = penalised(logits, options.repetition_penalty, history);
    best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  }
  const float peak = logits[best];
  if (options.temperature == 0 || !std::isfinite(peak)) return best;

  keep_highest(logits, options.top_k == 0 ? logits.size() : options.top_k,
               peak + negligible_log_weight * options.temperature);
  for (Entry& entry : entries_) entry.value = std::exp((entry.value - peak) / options.temperature);
  if (options.top_p < 1) keep_nucleus(options.top_p);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.value < options.min_p; });

  // The draw walks the tokens in the order of their ids, as a GPU does.
  if (!std::ranges::is_sorted(entries_, {}, &Entry::token))
    std::ranges::sort(entries_, {}, &Entry::token);
  double left = uniform(options.seed, position) * total_weight();
  for (const Entry& entry : entries_) {
    left -= entry.value;
    if (left < 0) return entry.token;
  }
  return best;
}

std::vector<Candidate> Sampler::likeliest(const RowScores& scores, std::size_t count) {
  if (count == 0) return {};
  keep_highest(scores.logits, count, std::numeric_limits<float>::lowest());
  std::sort(entries_.begin(), entries_.end());
  std::vector<Candidate> top;
  top.reserve(entries_.size());
  for (const Entry& entry : entries_)
    top.push_back({entry.token, scores.log_probability(entry.token)});
  return top;
}

std::span<const float> Sampler::penalised(std::span<const float> logits, float penalty,
                                          std::span<const Token> history) {
  std::ranges::copy(logits, penalised_.begin());
  for (const Token token : history) penalised_[token] = penalise(logits[token], penalty);
  return penalised_;
}

/// One pass: whenever the list has doubled it is cut back, which raises the bar for the rest.
void Sampler::keep_highest(std::span<const float> logits, std::size_t count, float least) {
  const auto cut = [&] {
    const auto last = entries_.begin() + static_cast<std::ptrdiff_t>(count - 1);
    std::nth_element(entries_.begin(), last, entries_.end());
    least = last->value;
    entries_.resize(count);
  };
  entries_.clear();
  for (std::size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] < least) continue;
    entries_.push_back({logits[token], static_cast<Token>(token)});
    if (entries_.size() == 2 * count) cut();
  }
  if (entries_.size() > count) cut();
}

/// Keeps the fewest entries that hold `share` of the weight, by halving rather than sorting.
void Sampler::keep_nucleus(float share) {
  double wanted = share * total_weight();
  auto begin = entries_.begin();
  for (auto end = entries_.end(); end - begin > 1;) {
    const auto middle = begin + (end - begin) / 2;
    std::nth_element(begin, middle, end);
    double weight = 0;
    for (auto entry = begin; entry != middle; ++entry) weight += entry->value;
    if (weight >= wanted) {
      end = middle;
    } else {
      wanted -= weight;
      begin = middle;
    }
  }
  entries_.erase(begin + 1, entries_.end());
}

double Sampler::total_weight() const {
  double total = 0;
  for (const Entry& entry : entries_) total += entry.value;
  return total;
}

}  // namespace troupe::cpu
