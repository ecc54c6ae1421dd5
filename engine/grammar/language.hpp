#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "engine/grammar/budget.hpp"

namespace troupe::grammar {

constexpr char32_t last_code = 0x10FFFF;

/// A set of texts, as a deterministic automaton over code points that starts in state 0.
struct Language {
  struct Arc {
    char32_t low;
    char32_t high;
    std::uint32_t target;
  };
  struct State {
    /// In rising order.
    std::vector<Arc> arcs;
    bool accepts = false;

    /// Adds an arc above all others.
    void add(Arc arc);
  };

  std::vector<State> states;

  static Language everything();
  static Language of(std::span<const std::string_view> texts, Budget& budget);

  bool contains(std::string_view text) const;
  /// Whether a state accepts whatever follows.
  bool is_free(std::uint32_t state) const;
  Language complement() const;
};

Language intersect(const Language& left, const Language& right, Budget& budget);

/// Merges the states that no text tells apart.
Language minimize(const Language& language, Budget& budget);

/// Builds the states that can be reached from `start`. `visit(key, add)` calls
/// `add(low, high, next_key)` for a state's arcs in rising order, and returns whether it accepts.
template <class Key, class Visit>
Language explore(const Key& start, Budget& budget, Visit visit) {
  std::map<Key, std::uint32_t> numbers{{start, 0}};
  std::vector<const Key*> keys{&numbers.begin()->first};
  Language language;
  while (language.states.size() < keys.size()) {
    budget.spend(Budget::allocation);
    Language::State state;
    state.accepts =
        visit(*keys[language.states.size()], [&](char32_t low, char32_t high, const Key& next) {
          budget.spend(4);
          const auto [found, is_new] = numbers.try_emplace(next, keys.size());
          if (is_new) keys.push_back(&found->first);
          state.add({low, high, found->second});
        });
    language.states.push_back(std::move(state));
  }
  return language;
}

}  // namespace troupe::grammar
