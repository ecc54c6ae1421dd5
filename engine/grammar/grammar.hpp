#pragma once

#include <bitset>
#include <cstdint>
#include <deque>
#include <limits>
#include <string_view>
#include <vector>

#include "engine/grammar/budget.hpp"

namespace troupe::grammar {

using StateId = std::uint32_t;
using RuleId = std::uint32_t;
using ByteSet = std::bitset<256>;

constexpr std::uint32_t unlimited = std::numeric_limits<std::uint32_t>::max();
constexpr RuleId no_rule = unlimited;

/// Limits on a number of characters, items or members.
struct Counts {
  std::uint32_t min = 0;
  std::uint32_t max = unlimited;

  /// Whether it makes a difference to count on from `count`.
  bool matter(std::uint32_t count) const { return max != unlimited || count < min; }

  auto operator<=>(const Counts&) const = default;
};

/// An automaton over bytes that may call other rules. It starts in state 0, and ends in a final
/// state once the steps that count are within `counts`.
struct Rule {
  struct Edge {
    std::uint8_t low;
    std::uint8_t high;
    StateId target;
    bool is_counted = false;
  };
  /// A step over another rule, or over nothing.
  struct Link {
    StateId target;
    RuleId callee = no_rule;
    bool is_counted = false;
  };
  struct State {
    std::vector<Edge> edges;
    std::vector<Link> links;
    bool is_final = false;
    /// Any character that JSON need not escape leads back here, and counts once.
    bool is_free_text = false;
  };

  /// Whether the rule can still end from a state after `count` counted steps.
  bool can_end(StateId state, std::uint32_t count) const {
    const std::size_t missing = count < counts.min ? counts.min - count : 0;
    const std::uint32_t steps = fewest_steps[missing * states.size() + state];
    return steps != unlimited && std::uint64_t{count} + steps <= counts.max;
  }

  bool is_satisfiable() const { return !fewest_steps.empty() && can_end(0, 0); }

  std::vector<State> states;
  Counts counts;
  /// It is one JSON string: it has no links, and counts characters.
  bool is_string = false;
  /// For each m up to counts.min and each state: the fewest counted steps, but at least m, to an
  /// end.
  std::vector<std::uint32_t> fewest_steps;
};

/// Rule 0 is the whole answer. No rule calls itself before it has read a byte.
using Grammar = std::deque<Rule>;

/// Works out where each rule can end, using only `bytes`, so that no dead end is ever entered.
void find_endings(Grammar& grammar, const ByteSet& bytes, Budget& budget);

/// Adds a rule to a grammar and states to the rule.
class RuleWriter {
 public:
  RuleWriter(Grammar& grammar, Budget& budget, Counts counts = {});

  RuleId id() const { return id_; }
  Budget& budget() const { return budget_; }
  Rule::State& operator[](StateId state) { return rule_.states[state]; }

  void mark_as_string() { rule_.is_string = true; }
  StateId add(Rule::State state = {});
  StateId end() { return add({.is_final = true}); }
  void edge(StateId from, Rule::Edge edge);
  void link(StateId from, Rule::Link link);

  /// A state that reads something and goes on to `next`.
  StateId text(std::string_view text, StateId next);
  StateId call(RuleId callee, StateId next, bool is_counted = false);
  StateId either(StateId one, StateId other);

  /// A state that reads what `trie` does, and also `text`. It shares states with `trie`, which
  /// stays as it was, so the keys that may follow each property take linear space in all.
  StateId with_text(StateId trie, std::string_view text, StateId next);

 private:
  RuleId id_;
  Rule& rule_;
  Budget& budget_;
};

}  // namespace troupe::grammar
