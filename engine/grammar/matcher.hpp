#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "engine/grammar/lexicon.hpp"

namespace troupe::grammar {

/// Runs a grammar as a deterministic automaton whose positions are made on first use. A position is
/// the set of stacks of rules that the text so far can be read as. Each of them can still end.
class Matcher {
 public:
  using PositionId = std::uint32_t;

  Matcher(const Grammar& grammar, const Lexicon& lexicon);

  PositionId start();
  PositionId after(PositionId from, Token token);
  const TokenMask& allowed(PositionId from);

  /// Whether it is time to go on in a new matcher.
  bool is_full() const;
  /// The position here that is the same as one of another matcher.
  PositionId adopt(const Matcher& other, PositionId position);

 private:
  using StackId = std::uint32_t;
  using Stacks = std::vector<StackId>;

  /// The stack of an answer that is complete.
  static constexpr StackId empty = 0;
  /// The position after a byte that is not allowed.
  static constexpr PositionId nowhere = 0;
  /// The count of a stack that is read without regard to its rule's limits.
  static constexpr std::uint32_t uncounted = unlimited - 1;

  struct Stack {
    RuleId rule;
    StateId state;
    std::uint32_t count;
    StackId below;

    bool operator==(const Stack&) const = default;
  };
  struct StackHash {
    std::size_t operator()(const Stack& stack) const noexcept;
  };
  struct Position {
    ByteSet next_bytes;
    /// The last search that came here, and what stepping from here costs at first.
    std::uint32_t search = 0;
    std::uint32_t cost = 0;
    const Stacks* stacks;
    TokenMask mask;
  };
  struct Transition {
    std::uint32_t key = 0;
    PositionId target = nowhere;
  };

  /// The plain tokens that may follow a position in a string, if its length is no object.
  struct PlainTokens {
    TokenMask all;
    /// Those of a group have one length and lead to one position, so one speaks for all.
    std::vector<std::vector<Token>> groups;
  };

  StackId intern(const Stack& stack);
  /// The count after a step, or `unlimited` if the rule could not end from there.
  std::uint32_t count_after(const Stack& stack, StateId target, bool is_counted) const;
  /// The position of the stacks that wait for a byte once links are followed and rules have ended.
  PositionId settle(Stacks pending);
  PositionId position_of(Stacks stacks);
  PositionId step(PositionId from, std::uint8_t byte);
  PositionId first_step(PositionId from, std::uint8_t byte);
  /// How many plain characters may follow, if that is all there is to know about plain tokens.
  std::size_t plain_room(PositionId from) const;
  /// Whether a position is in a string that takes many characters, and whose length matters. Each
  /// token then leads to a new position, and a search from each would cover most of the vocabulary.
  bool is_in_counted_text(PositionId from) const;
  const PlainTokens& plain_tokens(PositionId from);
  TokenMask plain_in_counted_text(PositionId from);
  /// Calls `visit(token, position after it)` for the trie's tokens that may follow.
  template <class Visit>
  void search(const TokenTrie& trie, PositionId from, Visit visit);

  const Grammar& grammar_;
  const Lexicon& lexicon_;
  std::vector<Stack> stacks_;
  std::unordered_map<Stack, StackId, StackHash> stack_ids_;
  /// For each stack, the last call of settle() that met it.
  std::vector<std::uint32_t> meetings_;
  std::uint32_t meeting_ = 0;
  std::vector<Position> positions_;
  std::map<Stacks, PositionId> position_ids_;
  /// By uncounted position.
  std::unordered_map<PositionId, PlainTokens> plain_tokens_;
  /// Each transition has one slot, which others may take from it.
  std::vector<Transition> transitions_;
  std::uint32_t search_ = 0;
  std::size_t bytes_used_ = 0;
};

}  // namespace troupe::grammar
