#include "engine/grammar/spelling.hpp"

#include <algorithm>
#include <optional>

namespace troupe::grammar {
namespace {

/// Here the targets are states of the rule.
using Arcs = std::vector<Language::Arc>;

/// A language's states in a rule. Those that loop without ever accepting are left out.
std::vector<Arcs> place(const Language& language, StateId first) {
  const auto is_trap = [&](std::uint32_t id) {
    const Language::State& state = language.states[id];
    return !state.accepts &&
           std::ranges::all_of(state.arcs, [&](auto arc) { return arc.target == id; });
  };
  std::vector<Arcs> placed;
  for (const Language::State& state : language.states) {
    Arcs& arcs = placed.emplace_back();
    for (const Language::Arc& arc : state.arcs) {
      if (!is_trap(arc.target)) arcs.push_back({arc.low, arc.high, first + arc.target});
    }
  }
  return placed;
}

Arcs clip(const Arcs& arcs, char32_t low, char32_t high) {
  Arcs inside;
  for (auto arc = std::ranges::lower_bound(arcs, low, {}, &Language::Arc::high);
       arc != arcs.end() && arc->low <= high; ++arc)
    inside.push_back({std::max(arc->low, low), std::min(arc->high, high), arc->target});
  return inside;
}

Arcs without_surrogates(const Arcs& arcs) {
  Arcs kept = clip(arcs, 0, 0xD7FF);
  for (const Language::Arc& arc : clip(arcs, 0xE000, last_code)) kept.push_back(arc);
  return kept;
}

/// Spells code points as UTF-8 or as escapes. A character counts at its first byte.
class Speller {
 public:
  explicit Speller(RuleWriter& rule) : rule_(rule) {}

  void add_characters(StateId from, const Arcs& all, bool is_free) {
    const Arcs arcs = without_surrogates(all);
    for (const auto& [low, high] : {std::pair{' ', '!'}, {'#', '['}, {']', '\x7F'}}) {
      for (const Language::Arc& arc : clip(arcs, low, high))
        rule_.edge(from, {static_cast<std::uint8_t>(arc.low), static_cast<std::uint8_t>(arc.high),
                          arc.target, true});
    }
    add_multibyte(from, clip(arcs, 0x80, 0x7FF), 0xC0, 1);
    add_multibyte(from, clip(arcs, 0x800, 0xFFFF), 0xE0, 2);
    add_multibyte(from, clip(arcs, 0x10000, last_code), 0xF0, 3);
    add_escapes(from, arcs, is_free);
  }

 private:
  /// The bits that a continuation byte or a hexadecimal digit holds.
  enum Digit : unsigned { continuation = 6, hex = 4 };

  void add_multibyte(StateId from, const Arcs& arcs, std::uint8_t first_lead, unsigned length) {
    if (arcs.empty()) return;
    const unsigned shift = continuation * length;
    for (char32_t top = arcs.front().low >> shift; top <= arcs.back().high >> shift; ++top) {
      const auto lead = static_cast<std::uint8_t>(first_lead + top);
      if (const auto rest = digits(arcs, top << shift, continuation, length))
        rule_.edge(from, {lead, lead, *rest, true});
    }
  }

  /// Where a pattern applies, only what must be escaped may be, which keeps the rule small.
  void add_escapes(StateId from, const Arcs& arcs, bool is_free) {
    constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
    constexpr std::string_view letters = "\"\\/bfnrt";
    Rule::State escape;
    for (std::size_t i = 0; i < letters.size(); ++i) {
      const auto letter = static_cast<std::uint8_t>(letters[i]);
      if (letter == '/' && !is_free) continue;
      for (const Language::Arc& arc : clip(arcs, meanings[i], meanings[i]))
        escape.edges.push_back({letter, letter, arc.target});
    }
    Arcs units = clip(arcs, 0, is_free ? 0xFFFF : 0x1F);
    if (is_free) {
      const StateId second = rule_.text("\\u", *digits({{0xDC00, 0xDFFF, from}}, 0, hex, 4));
      units.insert(units.begin() + 1, {0xD800, 0xDBFF, second});
    }
    if (const auto unit = digits(units, 0, hex, 4)) escape.edges.push_back({'u', 'u', *unit});
    if (!escape.edges.empty()) rule_.edge(from, {'\\', '\\', rule_.add(std::move(escape)), true});
  }

  /// The state that reads the last `length` digits of the code points from `base` on, if any of
  /// them is in `all`.
  std::optional<StateId> digits(const Arcs& all, char32_t base, Digit digit, unsigned length) {
    rule_.budget().spend(1);
    const Arcs arcs = clip(all, base, base + (1U << digit * length) - 1);
    if (arcs.empty()) return std::nullopt;
    if (length == 0) return arcs[0].target;
    std::vector<std::uint32_t> key{digit, length};
    for (const auto [low, high, target] : arcs)
      key.insert(key.end(), {low - base, high - base, target});
    if (const auto known = known_.find(key); known != known_.end()) return known->second;

    const StateId state = rule_.add();
    std::vector<Rule::Edge> edges;
    for (unsigned value = 0; value < 1U << digit; ++value) {
      const auto rest = digits(arcs, base + (value << digit * (length - 1)), digit, length - 1);
      if (!rest) continue;
      const auto add = [&](std::uint8_t byte) { edges.push_back({byte, byte, *rest}); };
      add(digit == continuation ? 0x80 + value : "0123456789abcdef"[value]);
      if (digit == hex && value >= 10) add('A' + value - 10);
    }
    std::ranges::sort(edges, {}, &Rule::Edge::low);
    for (const Rule::Edge& edge : edges) rule_.edge(state, edge);
    return known_[key] = state;
  }

  RuleWriter& rule_;
  std::map<std::vector<std::uint32_t>, StateId> known_;
};

}  // namespace

void spell_bare(const Language& language, RuleWriter& rule) {
  const std::vector<Arcs> placed = place(language, 1);
  rule.link(0, {1});
  for (std::size_t i = 0; i < placed.size(); ++i) {
    const StateId state = rule.add({.is_final = language.states[i].accepts});
    for (const auto [low, high, target] : placed[i])
      rule.edge(state, {static_cast<std::uint8_t>(low), static_cast<std::uint8_t>(high), target});
  }
}

void spell_quoted(const Language& language, RuleWriter& rule) {
  const std::vector<Arcs> placed = place(language, 1);
  rule.mark_as_string();
  rule.edge(0, {'"', '"', 1});
  for (std::uint32_t i = 0; i < placed.size(); ++i) rule.add({.is_free_text = language.is_free(i)});
  const StateId end = rule.end();
  Speller speller(rule);
  for (std::uint32_t i = 0; i < placed.size(); ++i) {
    speller.add_characters(1 + i, placed[i], language.is_free(i));
    if (language.states[i].accepts) rule.edge(1 + i, {'"', '"', end});
  }
}

}  // namespace troupe::grammar
