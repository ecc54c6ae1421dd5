#include "engine/grammar/language.hpp"

#include <algorithm>
#include <utility>

#include "models/tokenizer/utf8.hpp"

namespace troupe::grammar {

void Language::State::add(Arc arc) {
  if (!arcs.empty() && arcs.back().target == arc.target && arcs.back().high + 1 == arc.low) {
    arcs.back().high = arc.high;
  } else {
    arcs.push_back(arc);
  }
}

Language Language::everything() {
  return {{State{{{0, last_code, 0}}, true}}};
}

Language Language::of(std::span<const std::string_view> texts, Budget& budget) {
  // The order of UTF-8 is that of code points, so a shared prefix always ends in a last arc.
  std::vector<std::string_view> sorted(texts.begin(), texts.end());
  std::ranges::sort(sorted);
  Language trie{{State{}}};
  for (const std::string_view text : sorted) {
    budget.spend(Budget::allocation * text.size());
    std::uint32_t at = 0;
    tokenizer::for_each_character(text, [&](char32_t code, std::string_view) {
      if (trie.states[at].arcs.empty() || trie.states[at].arcs.back().low != code) {
        trie.states[at].add({code, code, static_cast<std::uint32_t>(trie.states.size())});
        trie.states.emplace_back();
      }
      at = trie.states[at].arcs.back().target;
    });
    trie.states[at].accepts = true;
  }
  return trie;
}

bool Language::contains(std::string_view text) const {
  const State* at = &states.front();
  tokenizer::for_each_character(text, [&](char32_t code, std::string_view) {
    if (at == nullptr) return;
    const auto arc = std::ranges::lower_bound(at->arcs, code, {}, &Arc::high);
    at = arc != at->arcs.end() && arc->low <= code ? &states[arc->target] : nullptr;
  });
  return at != nullptr && at->accepts;
}

bool Language::is_free(std::uint32_t state) const {
  const std::vector<Arc>& arcs = states[state].arcs;
  return states[state].accepts && !arcs.empty() && arcs[0].low == 0 && arcs[0].high == last_code &&
         arcs[0].target == state;
}

Language Language::complement() const {
  const auto outside = static_cast<std::uint32_t>(states.size());
  Language others;
  for (const State& state : states) {
    State& other = others.states.emplace_back(State{.accepts = !state.accepts});
    char32_t next = 0;
    for (const Arc& arc : state.arcs) {
      if (next < arc.low) other.add({next, arc.low - 1, outside});
      other.add(arc);
      next = arc.high + 1;
    }
    if (next <= last_code) other.add({next, last_code, outside});
  }
  others.states.push_back({{{0, last_code, outside}}, true});
  return others;
}

Language minimize(const Language& language, Budget& budget) {
  // Moore's way: split classes of states by where their arcs lead, until none splits.
  std::vector<std::uint32_t> classes(language.states.size());
  for (std::size_t count = 0;;) {
    Language merged;
    std::map<std::vector<std::uint32_t>, std::uint32_t> numbers;
    std::vector<std::uint32_t> refined;
    for (const Language::State& state : language.states) {
      budget.spend(8 + state.arcs.size());
      Language::State outline{.accepts = state.accepts};
      for (const auto [low, high, target] : state.arcs) outline.add({low, high, classes[target]});
      std::vector<std::uint32_t> key{state.accepts};
      for (const auto [low, high, target] : outline.arcs)
        key.insert(key.end(), {low, high, target});
      const auto [found, is_new] = numbers.try_emplace(std::move(key), numbers.size());
      if (is_new) merged.states.push_back(std::move(outline));
      refined.push_back(found->second);
    }
    if (std::exchange(count, numbers.size()) == numbers.size()) return merged;
    classes = std::move(refined);
  }
}

Language intersect(const Language& left, const Language& right, Budget& budget) {
  using Pair = std::pair<std::uint32_t, std::uint32_t>;
  return explore(Pair{}, budget, [&](Pair pair, auto add) {
    const Language::State& one = left.states[pair.first];
    const Language::State& other = right.states[pair.second];
    budget.spend(one.arcs.size() + other.arcs.size());
    auto a = one.arcs.begin();
    auto b = other.arcs.begin();
    while (a != one.arcs.end() && b != other.arcs.end()) {
      const char32_t low = std::max(a->low, b->low);
      const char32_t high = std::min(a->high, b->high);
      if (low <= high) add(low, high, {a->target, b->target});
      ++(a->high == high ? a : b);
    }
    return one.accepts && other.accepts;
  });
}

}  // namespace troupe::grammar
