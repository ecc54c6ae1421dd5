#include "kernels/cpu/sampler.hpp"

#include <algorithm>
#include <cfloat>

#include "kernels/arithmetic.hpp"
#include "kernels/steering.hpp"

namespace troupe::cpu {
namespace {

/// Weights are summed in FP32 within runs of this many tokens, and in double precision across them.
constexpr std::size_t run_tokens = 512;

}  // namespace

Sampler::Sampler(std::size_t vocabulary, const Tier& tier) : tier_(tier) {
  // Reserved memory takes no RAM until a thread samples.
  values_.reserve(vocabulary);
  run_weights_.reserve(ceil_div(vocabulary, run_tokens));
  entries_.reserve(vocabulary);
}

Token Sampler::choose(const RowScores& scores, const Sampling& options,
                      std::span<const Token> history, std::uint32_t position,
                      std::span<const Bias> biases, std::span<const std::uint8_t> allowed) {
  std::span<const float> logits = scores.logits;
  Token best = scores.best;
  if (options.repetition_penalty != 1 || !biases.empty() || !allowed.empty()) {
    values_.assign(logits.begin(), logits.end());
    for (const Token token : history)
      values_[token] = kept_finite(penalise(logits[token], options.repetition_penalty));
    for (const auto& [token, amount] : biases) values_[token] = biased(values_[token], amount);
    if (!allowed.empty()) tier_.mask(allowed.data(), values_);
    logits = values_;
    best = tier_.first_highest(logits);
  }
  if (options.temperature == 0 || logits[best] == banned_logit) return best;
  weigh(logits, logits[best], options);
  return draw(options.min_p, uniform(options.seed, position)).value_or(best);
}

void Sampler::weigh(std::span<const float> logits, float peak, const Sampling& options) {
  const float least = least_drawn_logit(peak, options.temperature);
  const bool has_top_k = options.top_k != 0 && options.top_k < logits.size();
  if (has_top_k) keep_highest(logits, options.top_k, least);
  values_.resize(logits.size());
  tier_.weigh(logits, peak, options.temperature, least, values_.data());
  if (!has_top_k && options.top_p >= 1) return;

  double total = 0;
  if (has_top_k) {
    for (Entry& entry : entries_) total += entry.value = values_[entry.token];
  } else {
    total = sum_runs(0);
    // Tokens that are lighter than this cannot together outweigh what top-p leaves out.
    const double light = (1 - options.top_p) * total / static_cast<double>(values_.size());
    keep_highest(values_, values_.size(), std::min(static_cast<float>(light), 1.0F));
  }
  if (options.top_p < 1) keep_nucleus(options.top_p * total);
  std::ranges::fill(values_, 0.0F);
  for (const Entry& entry : entries_) values_[entry.token] = entry.value;
}

double Sampler::sum_runs(float least) {
  double total = 0;
  run_weights_.clear();
  for (std::size_t first = 0; first < values_.size(); first += run_tokens) {
    const std::size_t count = std::min(run_tokens, values_.size() - first);
    total += run_weights_.emplace_back(tier_.sum_from({&values_[first], count}, least));
  }
  return total;
}

/// It walks the tokens in the order of their ids, as a GPU does.
std::optional<Token> Sampler::draw(float least, double share) {
  double left = share * sum_runs(least);
  std::size_t run = 0;
  while (run < run_weights_.size() && left >= run_weights_[run]) left -= run_weights_[run++];
  std::optional<Token> drawn;
  const std::size_t end = std::min((run + 1) * run_tokens, values_.size());
  for (std::size_t token = run * run_tokens; token < end && left >= 0; ++token) {
    if (values_[token] == 0 || values_[token] < least) continue;
    drawn = static_cast<Token>(token);
    left -= values_[token];
  }
  return drawn;
}

std::vector<Candidate> Sampler::likeliest(const RowScores& scores, std::size_t count) {
  if (count == 0) return {};
  keep_highest(scores.logits, count, -FLT_MAX);
  std::sort(entries_.begin(), entries_.end());
  std::vector<Candidate> top;
  top.reserve(entries_.size());
  for (const Entry& entry : entries_)
    top.push_back({entry.token, scores.log_probability(entry.token)});
  return top;
}

/// One pass: whenever the list has doubled it is cut back, which raises the bar for the rest.
void Sampler::keep_highest(std::span<const float> values, std::size_t count, float least) {
  const auto cut = [&] {
    const auto last = entries_.begin() + static_cast<std::ptrdiff_t>(count - 1);
    std::nth_element(entries_.begin(), last, entries_.end());
    least = last->value;
    entries_.resize(count);
  };
  entries_.clear();
  for (std::size_t token = 0; token < values.size(); ++token) {
    if (values[token] < least) continue;
    entries_.push_back({values[token], static_cast<Token>(token)});
    if (entries_.size() == 2 * count) cut();
  }
  if (entries_.size() > count) cut();
}

/// Keeps the fewest entries that hold the `wanted` weight, by halving rather than sorting.
void Sampler::keep_nucleus(double wanted) {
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

}  // namespace troupe::cpu
