#include "engine/grammar/regex.hpp"

#include <algorithm>

#include "engine/grammar/regex_syntax.hpp"

namespace troupe::grammar {
namespace {

using Kind = Regex::Kind;
using Nodes = std::vector<std::uint32_t>;

/// Thompson's automaton for a search, and the subsets of its nodes.
class Search {
 public:
  Search(const Regex& regex, Budget& budget) : budget_(budget) {
    add({Kind::character, {matched}, &anything_});
    start_ = add({Kind::choice});
    const std::uint32_t skip = add({Kind::character, {start_}, &anything_});
    const std::uint32_t attempt = build(regex, matched);
    nodes_[start_].next = {skip, attempt};
  }

  Language language() {
    // The first subset is told apart, because only there does ^ hold.
    using Key = std::pair<bool, Nodes>;
    return explore(Key{true, reach({start_}, true, false)}, budget_,
                   [&](const Key& key, auto add_arc) {
                     const std::vector<char32_t> cuts = cuts_of(key.second);
                     for (std::size_t i = 0; i + 1 < cuts.size(); ++i)
                       add_arc(cuts[i], cuts[i + 1] - 1,
                               {false, reach(step(key.second, cuts[i]), false, false)});
                     return reach(key.second, key.first, true) == Nodes{matched};
                   });
  }

 private:
  static constexpr std::uint32_t matched = 0;

  struct Node {
    Kind kind;
    Nodes next;
    const CodeSet* codes = nullptr;
    std::size_t visit = 0;
  };

  std::uint32_t add(Node node) {
    budget_.spend(Budget::allocation);
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  /// The node from which `regex` leads to `next`.
  std::uint32_t build(const Regex& regex, std::uint32_t next) {
    budget_.spend(1);
    switch (regex.kind) {
      case Kind::sequence:
        for (std::size_t i = regex.parts.size(); i-- > 0;) next = build(regex.parts[i], next);
        return next;
      case Kind::choice: {
        Nodes options;
        for (const Regex& part : regex.parts) options.push_back(build(part, next));
        return options.size() == 1 ? options[0] : add({Kind::choice, options});
      }
      case Kind::repeat: return build_repeat(regex, next);
      case Kind::if_ahead:
      case Kind::unless_ahead:
        fail("has a lookahead that does not directly follow a leading ^, which is not supported");
      default: return add({regex.kind, {next}, &regex.codes});
    }
  }

  std::uint32_t build_repeat(const Regex& regex, std::uint32_t next) {
    const Regex& part = regex.parts[0];
    std::uint32_t first = next;
    if (regex.max == Regex::endless) {
      first = add({Kind::choice});
      const std::uint32_t again = build(part, first);
      nodes_[first].next = {again, next};
    } else {
      for (auto i = regex.min; i < regex.max; ++i)
        first = add({Kind::choice, {build(part, first), next}});
    }
    for (std::uint32_t i = 0; i < regex.min; ++i) first = build(part, first);
    return first;
  }

  /// The nodes that wait for a character or for the end. After a match, nothing else matters.
  Nodes reach(Nodes pending, bool is_at_begin, bool is_at_end) {
    Nodes found;
    ++visit_;
    while (!pending.empty()) {
      budget_.spend(1);
      const std::uint32_t at = pending.back();
      pending.pop_back();
      if (at == matched) return {matched};
      Node& node = nodes_[at];
      if (node.visit == visit_) continue;
      node.visit = visit_;
      if (node.kind == Kind::character || (node.kind == Kind::end && !is_at_end)) {
        found.push_back(at);
      } else if (node.kind != Kind::begin || is_at_begin) {
        pending.insert(pending.end(), node.next.begin(), node.next.end());
      }
    }
    std::ranges::sort(found);
    return found;
  }

  /// The code points at which the nodes start to behave differently.
  std::vector<char32_t> cuts_of(const Nodes& nodes) {
    std::vector<char32_t> cuts;
    for (const std::uint32_t at : nodes) {
      budget_.spend(2 * nodes_[at].codes->size());
      for (const auto& [low, high] : *nodes_[at].codes) cuts.insert(cuts.end(), {low, high + 1});
    }
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  Nodes step(const Nodes& nodes, char32_t code) {
    const auto holds_code = [&](auto range) { return range.first <= code && code <= range.second; };
    Nodes next;
    for (const std::uint32_t at : nodes) {
      budget_.spend(1 + nodes_[at].codes->size() / 8);
      if (std::ranges::any_of(*nodes_[at].codes, holds_code)) next.push_back(nodes_[at].next[0]);
    }
    return next;
  }

  const CodeSet anything_{{0, last_code}};
  Budget& budget_;
  std::vector<Node> nodes_;
  std::uint32_t start_;
  std::size_t visit_ = 0;
};

bool looks_ahead(const Regex& regex) {
  return regex.kind == Kind::if_ahead || regex.kind == Kind::unless_ahead;
}

}  // namespace

Language matching(std::string_view pattern, Budget& budget) {
  Regex regex = parse_regex(pattern, budget);
  Language language = Language::everything();
  // A lookahead at the very start is a second pattern that the text must match, or must not.
  std::vector<Regex>& parts = regex.parts[0].parts;
  if (regex.parts.size() == 1 && !parts.empty() && parts[0].kind == Kind::begin) {
    for (std::size_t i = 1; i < parts.size() && looks_ahead(parts[i]); ++i) {
      const Regex anchored{Kind::sequence, {{Kind::begin}, std::move(parts[i].parts[0])}};
      Language ahead = Search(anchored, budget).language();
      if (parts[i].kind == Kind::unless_ahead) ahead = ahead.complement();
      language = intersect(language, ahead, budget);
      parts[i] = {Kind::sequence};
    }
  }
  return intersect(language, Search(regex, budget).language(), budget);
}

}  // namespace troupe::grammar
