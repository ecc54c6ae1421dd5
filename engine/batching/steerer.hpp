#pragma once

#include "engine/request.hpp"

namespace troupe {

/// Whether any rule applies to the token after `answered` others.
bool steers(const Rules& rules, std::size_t answered);

inline bool allows(const TokenMask& mask, Token token) {
  return (mask[token / 8] >> token % 8 & 1) != 0;
}

/// Boils a request's rules down to what a device needs: a bias for some tokens, and a mask.
class Steerer {
 public:
  explicit Steerer(std::uint32_t vocabulary) : marks_(vocabulary) {}

  /// For the token after `history`, whose first `prompt_length` tokens are the prompt.
  Steering steer(const Request& request, std::span<const Token> history, std::size_t prompt_length,
                 const Constraint* constraint);

  /// Each token once.
  std::vector<Token> distinct(std::span<const Token> tokens);

 private:
  struct Mark {
    bool is_listed = false;
    bool is_banned = false;
    float amount = 0;
  };

  Mark& mark(Token token);
  void penalise(const Rules& rules, std::span<const Token> answer);
  void ban_repeats(std::size_t ngram, std::span<const Token> history);
  bool bans_all(const TokenMask& allowed) const;
  void wipe();

  /// All blank between calls, so that a call costs no pass over the vocabulary.
  std::vector<Mark> marks_;
  std::vector<Token> listed_;
};

}  // namespace troupe
