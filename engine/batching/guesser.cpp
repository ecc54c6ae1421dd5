#include "engine/batching/guesser.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace troupe {
namespace {

// Where the grades part: by matched tokens, and by a draft model's probability.
constexpr std::array<std::size_t, 5> match_bounds{3, 4, 6, 10, 20};
constexpr std::array<float, 5> confidence_bounds{0.2F, 0.4F, 0.6F, 0.8F, 0.95F};
// The chances of a new sequence: matches, drafts, and drafts of any confidence.
constexpr std::array first_chances{0.2,  0.4, 0.55, 0.7,  0.85, 0.95, 0.2,
                                   0.35, 0.5, 0.7,  0.85, 0.95, 0.6};
constexpr double first_tries = 6;
constexpr double memory = 0.97;
constexpr std::size_t max_matches_tried = 32;
constexpr std::size_t least_buckets = 4096;

template <class Bounds>
std::size_t grade(const Bounds& bounds, typename Bounds::value_type value) {
  return std::ranges::upper_bound(bounds, value) - bounds.begin();
}

std::size_t hash_before(std::span<const Token> history, std::size_t position) {
  const std::uint64_t pair = static_cast<std::uint64_t>(history[position - 2]) << 22 |
                             static_cast<std::uint32_t>(history[position - 1]);
  return pair * 0x9E3779B97F4A7C15 >> 32;
}

}  // namespace

Guesser::Guesser() {
  static_assert(first_chances.size() == any_draft + 1);
  for (std::size_t kind = 0; kind < records_.size(); ++kind)
    records_[kind] = {first_chances[kind] * first_tries, first_tries};
}

void Guesser::look_up(std::span<const Token> history) {
  const std::size_t size = history.size();
  if (latest_.empty()) latest_.resize(size + least_buckets);
  while (earlier_.size() <= size) {
    const std::size_t position = earlier_.size();
    earlier_.push_back(
        std::exchange(latest_[hash_before(history, position) % latest_.size()], position));
  }
  std::size_t best = 0;
  std::size_t best_length = 1;
  for (std::size_t tried = 0, at = earlier_[size]; at != 0 && tried < max_matches_tried;
       ++tried, at = earlier_[at]) {
    std::size_t length = 0;
    while (length < std::min(at, match_bounds.back()) &&
           history[at - length - 1] == history[size - length - 1]) {
      ++length;
    }
    if (length <= best_length) continue;
    best = at;
    best_length = length;
  }
  guesses_.clear();
  // A match that runs into the end of the history is a loop, and starts over.
  for (std::size_t index = 0; best != 0 && index < max_guesses; ++index)
    add(history[best + index % (size - best)], grade(match_bounds, best_length + index));
}

void Guesser::add_draft(Candidate drafted) {
  add(drafted.token, grades + grade(confidence_bounds, std::exp(drafted.logprob)));
}

void Guesser::settle(std::span<const Token> tokens) {
  for (std::size_t index = 0; index < std::min(tokens.size(), guesses_.size()); ++index) {
    const Guess& guess = guesses_[index];
    const bool is_right = guess.token == tokens[index];
    records_[guess.kind].note(is_right);
    if (guess.kind >= grades) records_[any_draft].note(is_right);
    if (!is_right) break;
  }
  guesses_.clear();
}

void Guesser::Record::note(bool is_right) {
  right = right * memory + (is_right ? 1 : 0);
  tries = tries * memory + 1;
}

void Guesser::add(Token token, std::size_t kind) {
  const double before = guesses_.empty() ? 1 : guesses_.back().chance;
  guesses_.push_back({token, kind, before * records_[kind].chance()});
}

}  // namespace troupe
