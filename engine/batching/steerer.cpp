#include "engine/batching/steerer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace troupe {
namespace {

bool ends_with(std::span<const Token> tokens, std::span<const Token> end) {
  return tokens.size() >= end.size() && std::equal(end.rbegin(), end.rend(), tokens.rbegin());
}

}  // namespace

bool steers(const Rules& rules, std::size_t answered) {
  return rules.presence_penalty != 0 || rules.frequency_penalty != 0 ||
         rules.no_repeat_ngram != 0 || answered < rules.min_tokens || !rules.bad_words.empty() ||
         !rules.logit_bias.empty() || rules.constraint;
}

Steering Steerer::steer(const Request& request, std::span<const Token> history,
                        std::size_t prompt_length, const Constraint* constraint) {
  const Rules& rules = request.rules;
  const std::span<const Token> answer = history.subspan(prompt_length);
  penalise(rules, answer);
  for (const Bias& bias : rules.logit_bias) mark(bias.token).amount += bias.amount;
  if (answer.size() < rules.min_tokens) {
    for (const Token token : request.end_tokens) {
      if (static_cast<std::size_t>(token) < marks_.size()) mark(token).is_banned = true;
    }
  }
  for (const std::span<const Token> word : rules.bad_words) {
    if (ends_with(answer, word.first(word.size() - 1))) mark(word.back()).is_banned = true;
  }
  ban_repeats(rules.no_repeat_ngram, history);

  Steering steering;
  if (constraint != nullptr) steering.allowed = constraint->allowed();
  const bool lifts_bans = bans_all(steering.allowed);
  std::ranges::sort(listed_);
  for (const Token token : listed_) {
    const Mark& marked = marks_[token];
    steering.biases.push_back({token, marked.is_banned && !lifts_bans ? -INFINITY : marked.amount});
  }
  wipe();
  return steering;
}

std::vector<Token> Steerer::distinct(std::span<const Token> tokens) {
  for (const Token token : tokens) mark(token);
  std::vector<Token> listed = listed_;
  wipe();
  return listed;
}

Steerer::Mark& Steerer::mark(Token token) {
  if (!marks_[token].is_listed) listed_.push_back(token);
  marks_[token].is_listed = true;
  return marks_[token];
}

void Steerer::penalise(const Rules& rules, std::span<const Token> answer) {
  if (rules.presence_penalty == 0 && rules.frequency_penalty == 0) return;
  for (const Token token : answer) ++mark(token).amount;
  for (const Token token : listed_) {
    float& amount = marks_[token].amount;
    amount = -amount * rules.frequency_penalty - rules.presence_penalty;
  }
}

void Steerer::ban_repeats(std::size_t ngram, std::span<const Token> history) {
  if (ngram == 0 || history.size() < ngram) return;
  for (std::size_t next = ngram - 1; next < history.size(); ++next) {
    if (ends_with(history.first(next), history.last(ngram - 1)))
      mark(history[next]).is_banned = true;
  }
}

bool Steerer::bans_all(const TokenMask& allowed) const {
  std::size_t banned = 0;
  for (const Token token : listed_)
    banned += marks_[token].is_banned && (allowed.empty() || allows(allowed, token)) ? 1 : 0;
  if (banned == 0) return false;
  std::size_t choices = allowed.empty() ? marks_.size() : 0;
  for (const std::uint8_t bits : allowed) choices += std::popcount(bits);
  return banned == choices;
}

void Steerer::wipe() {
  for (const Token token : listed_) marks_[token] = {};
  listed_.clear();
}

}  // namespace troupe
