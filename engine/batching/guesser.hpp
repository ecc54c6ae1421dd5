#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/prediction.hpp"

namespace troupe {

/// The most guesses that a sequence has checked in one step.
constexpr std::size_t max_guesses = 23;

struct Guess {
  Token token;
  /// What it rests on: the length of a match, or a draft model's confidence.
  std::size_t kind;
  /// The chance that it and all guesses before it are right.
  double chance;
};

/// Guesses one sequence's next tokens, and learns how often each kind of guess is right for it.
class Guesser {
 public:
  Guesser();

  const std::vector<Guess>& guesses() const { return guesses_; }
  /// Guesses that `history` goes on as it did where its last tokens came before.
  void look_up(std::span<const Token> history);
  bool has_lookup() const { return !guesses_.empty() && guesses_.front().kind < grades; }
  void drop_lookup() {
    if (has_lookup()) guesses_.clear();
  }

  /// Adds a draft model's token.
  void add_draft(Candidate drafted);
  /// The chance that a draft token is right, before its confidence is known.
  double draft_chance() const { return records_[any_draft].chance(); }

  /// Learns from the tokens that did come, and drops the guesses.
  void settle(std::span<const Token> tokens);

 private:
  static constexpr std::size_t grades = 6;
  static constexpr std::size_t any_draft = 2 * grades;

  /// Recent outcomes count most.
  struct Record {
    double right;
    double tries;

    double chance() const { return right / tries; }
    void note(bool is_right);
  };

  void add(Token token, std::size_t kind);

  std::vector<Guess> guesses_;
  std::array<Record, any_draft + 1> records_{};
  /// For the hash of two tokens, the latest position that follows it; for such a position, the one
  /// before.
  std::vector<std::uint32_t> latest_;
  std::vector<std::uint32_t> earlier_{0, 0};
};

}  // namespace troupe
