#include "engine/grammar/grammar.hpp"

#include <algorithm>

namespace troupe::grammar {
namespace {

struct Arrival {
  StateId from;
  bool is_counted;
};

/// For each state, the steps into it that can be taken.
std::vector<std::vector<Arrival>> arrivals_of(const Rule& rule, const Grammar& grammar,
                                              const ByteSet& bytes) {
  std::vector<std::vector<Arrival>> arrivals(rule.states.size());
  for (StateId from = 0; from < rule.states.size(); ++from) {
    for (const Rule::Edge& edge : rule.states[from].edges) {
      unsigned byte = edge.low;
      while (byte <= edge.high && !bytes[byte]) ++byte;
      if (byte <= edge.high) arrivals[edge.target].push_back({from, edge.is_counted});
    }
    for (const Rule::Link& link : rule.states[from].links) {
      if (link.callee == no_rule || grammar[link.callee].is_satisfiable())
        arrivals[link.target].push_back({from, link.is_counted});
    }
  }
  return arrivals;
}

/// A search back from the final states, in order of counted steps.
std::vector<std::uint32_t> fewest_steps(const Rule& rule, const Grammar& grammar,
                                        const ByteSet& bytes, Budget& budget) {
  struct Visit {
    std::uint32_t missing;
    StateId state;
    std::uint32_t steps;
  };
  const std::size_t size = rule.states.size();
  const std::size_t entries = (std::size_t{rule.counts.min} + 1) * size;
  budget.spend(entries + 4 * size);
  const auto arrivals = arrivals_of(rule, grammar, bytes);
  std::vector<std::uint32_t> table(entries, unlimited);
  std::deque<Visit> pending;
  for (StateId state = 0; state < size; ++state) {
    if (rule.states[state].is_final) pending.push_back({0, state, 0});
  }
  while (!pending.empty()) {
    const auto [missing, state, steps] = pending.front();
    pending.pop_front();
    std::uint32_t& entry = table[missing * size + state];
    if (entry != unlimited) continue;
    entry = steps;
    budget.spend(arrivals[state].size() / 2);
    for (const auto [from, is_counted] : arrivals[state]) {
      if (!is_counted) pending.push_front({missing, from, steps});
      if (is_counted && missing == 0) pending.push_back({0, from, steps + 1});
      if (is_counted && missing < rule.counts.min)
        pending.push_back({missing + 1, from, steps + 1});
    }
  }
  return table;
}

}  // namespace

void find_endings(Grammar& grammar, const ByteSet& bytes, Budget& budget) {
  std::vector<std::vector<RuleId>> callers(grammar.size());
  std::deque<RuleId> pending;
  for (RuleId id = 0; id < grammar.size(); ++id) {
    // Most rules call later ones.
    pending.push_front(id);
    for (const Rule::State& state : grammar[id].states) {
      for (const Rule::Link& link : state.links) {
        if (link.callee != no_rule) callers[link.callee].push_back(id);
      }
    }
  }
  std::vector<bool> is_pending(grammar.size(), true);
  for (; !pending.empty(); pending.pop_front()) {
    const RuleId id = pending.front();
    is_pending[id] = false;
    Rule& rule = grammar[id];
    const bool was_satisfiable = rule.is_satisfiable();
    rule.fewest_steps = fewest_steps(rule, grammar, bytes, budget);
    if (was_satisfiable || !rule.is_satisfiable()) continue;
    for (const RuleId caller : callers[id]) {
      if (!is_pending[caller]) pending.push_back(caller);
      is_pending[caller] = true;
    }
  }
}

RuleWriter::RuleWriter(Grammar& grammar, Budget& budget, Counts counts)
    : id_(grammar.size()), rule_(grammar.emplace_back(Rule{.counts = counts})), budget_(budget) {
  add();
}

StateId RuleWriter::add(Rule::State state) {
  budget_.spend(Budget::allocation + 2 * (state.edges.size() + state.links.size()));
  rule_.states.push_back(std::move(state));
  return rule_.states.size() - 1;
}

void RuleWriter::edge(StateId from, Rule::Edge edge) {
  budget_.spend(2);
  std::vector<Rule::Edge>& edges = rule_.states[from].edges;
  if (!edges.empty() && edges.back().target == edge.target &&
      edges.back().is_counted == edge.is_counted && edges.back().high + 1 == edge.low) {
    edges.back().high = edge.high;
  } else {
    edges.push_back(edge);
  }
}

void RuleWriter::link(StateId from, Rule::Link link) {
  budget_.spend(2);
  rule_.states[from].links.push_back(link);
}

StateId RuleWriter::text(std::string_view text, StateId next) {
  for (std::size_t i = text.size(); i-- > 0;) {
    const auto byte = static_cast<std::uint8_t>(text[i]);
    next = add({.edges = {{byte, byte, next}}});
  }
  return next;
}

StateId RuleWriter::call(RuleId callee, StateId next, bool is_counted) {
  return add({.links = {{next, callee, is_counted}}});
}

StateId RuleWriter::either(StateId one, StateId other) {
  return add({.links = {{one}, {other}}});
}

StateId RuleWriter::with_text(StateId trie, std::string_view text, StateId next) {
  const StateId root = add(rule_.states[trie]);
  StateId at = root;
  for (const char character : text) {
    const auto byte = static_cast<std::uint8_t>(character);
    const auto child = static_cast<StateId>(rule_.states.size());
    std::vector<Rule::Edge>& edges = rule_.states[at].edges;
    const auto shared = std::ranges::find(edges, byte, &Rule::Edge::low);
    Rule::State copy;
    if (shared == edges.end()) {
      edges.push_back({byte, byte, child});
    } else {
      copy = rule_.states[shared->target];
      shared->target = child;
    }
    at = add(std::move(copy));
  }
  link(at, {next});
  return root;
}

}  // namespace troupe::grammar
