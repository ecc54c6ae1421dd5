#include "engine/grammar/matcher.hpp"

#include <algorithm>
#include <utility>

namespace troupe::grammar {
namespace {

/// Further readings of an ambiguous text are dropped. Those that are kept still end validly.
constexpr std::size_t max_readings = 1024;
/// Past this, a search leaves out tokens that lead through further positions. Single bytes stay.
constexpr std::size_t max_search_cost = 200'000;
constexpr std::size_t transition_slots = 1 << 15;
constexpr std::size_t max_bytes = 4 << 20;
/// Where fewer bytes may follow, as among digits, a search is short anyway.
constexpr std::size_t broad_bytes = 16;

}  // namespace

std::size_t Matcher::StackHash::operator()(const Stack& stack) const noexcept {
  std::uint64_t hash = 0;
  for (const std::uint32_t part : {stack.rule, stack.state, stack.count, stack.below})
    hash = (hash + part) * 0x9E3779B97F4A7C15;
  return hash >> 16;
}

Matcher::Matcher(const Grammar& grammar, const Lexicon& lexicon)
    : grammar_(grammar),
      lexicon_(lexicon),
      stacks_(1),
      meetings_(1),
      transitions_(transition_slots) {
  position_of({});
}

Matcher::PositionId Matcher::start() {
  return settle({intern({0, 0, 0, empty})});
}

bool Matcher::is_full() const {
  return bytes_used_ > max_bytes;
}

Matcher::PositionId Matcher::adopt(const Matcher& other, PositionId position) {
  const std::size_t bytes_before = bytes_used_;
  std::unordered_map<StackId, StackId> copies{{empty, empty}};
  Stacks stacks;
  for (const StackId top : *other.positions_[position].stacks) {
    Stacks missing;
    for (StackId at = top; !copies.contains(at); at = other.stacks_[at].below)
      missing.push_back(at);
    for (; !missing.empty(); missing.pop_back()) {
      Stack copy = other.stacks_[missing.back()];
      copy.below = copies[copy.below];
      copies[missing.back()] = intern(copy);
    }
    stacks.push_back(copies[top]);
  }
  // Otherwise a very deep answer would fill each new matcher at once.
  bytes_used_ = bytes_before;
  return position_of(std::move(stacks));
}

Matcher::StackId Matcher::intern(const Stack& stack) {
  const auto [found, is_new] = stack_ids_.try_emplace(stack, stacks_.size());
  if (is_new) {
    stacks_.push_back(stack);
    meetings_.push_back(0);
    bytes_used_ += 5 * sizeof(Stack);
  }
  return found->second;
}

std::uint32_t Matcher::count_after(const Stack& stack, StateId target, bool is_counted) const {
  const Rule& rule = grammar_[stack.rule];
  if (stack.count == uncounted)
    return rule.fewest_steps[target] == unlimited ? unlimited : uncounted;
  // Counting stops where it no longer matters, so that positions repeat.
  const std::uint32_t count = stack.count + (is_counted && rule.counts.matter(stack.count) ? 1 : 0);
  return rule.can_end(target, count) ? count : unlimited;
}

Matcher::PositionId Matcher::settle(Stacks pending) {
  ++meeting_;
  Stacks settled;
  std::ranges::reverse(pending);
  while (!pending.empty() && settled.size() < max_readings) {
    const StackId id = pending.back();
    pending.pop_back();
    if (std::exchange(meetings_[id], meeting_) == meeting_) continue;
    if (id == empty) {
      settled.push_back(id);
      continue;
    }
    const Stack stack = stacks_[id];
    const Rule& rule = grammar_[stack.rule];
    const Rule::State& state = rule.states[stack.state];
    if (!state.edges.empty()) settled.push_back(id);
    for (const Rule::Link& link : state.links) {
      const std::uint32_t count = count_after(stack, link.target, link.is_counted);
      if (count == unlimited) continue;
      if (link.callee != no_rule && !grammar_[link.callee].is_satisfiable()) continue;
      const StackId next = intern({stack.rule, link.target, count, stack.below});
      pending.push_back(link.callee == no_rule ? next : intern({link.callee, 0, 0, next}));
    }
    if (state.is_final && stack.count >= rule.counts.min) pending.push_back(stack.below);
  }
  return position_of(std::move(settled));
}

Matcher::PositionId Matcher::position_of(Stacks stacks) {
  const auto [found, is_new] = position_ids_.try_emplace(std::move(stacks), positions_.size());
  if (!is_new) return found->second;
  Position position{.stacks = &found->first};
  for (const StackId id : found->first) {
    if (id == empty) continue;
    const Stack& stack = stacks_[id];
    for (const Rule::Edge& edge : grammar_[stack.rule].states[stack.state].edges) {
      if (count_after(stack, edge.target, edge.is_counted) != unlimited)
        position.next_bytes |= ~ByteSet() >> (255 - edge.high + edge.low) << edge.low;
    }
  }
  position.cost = found->first.size() * position.next_bytes.count();
  bytes_used_ += 3 * sizeof(Position) + found->first.size() * sizeof(StackId);
  positions_.push_back(std::move(position));
  return found->second;
}

inline Matcher::PositionId Matcher::step(PositionId from, std::uint8_t byte) {
  if (!positions_[from].next_bytes[byte]) return nowhere;
  const std::uint32_t key = from << 8 | byte;
  Transition& slot = transitions_[(from * 263 + byte) % transition_slots];
  if (slot.key != key) slot = {key, first_step(from, byte)};
  return slot.target;
}

Matcher::PositionId Matcher::first_step(PositionId from, std::uint8_t byte) {
  Stacks next;
  for (const StackId id : *positions_[from].stacks) {
    if (id == empty) continue;
    const Stack stack = stacks_[id];
    for (const Rule::Edge& edge : grammar_[stack.rule].states[stack.state].edges) {
      if (byte < edge.low || byte > edge.high) continue;
      const std::uint32_t count = count_after(stack, edge.target, edge.is_counted);
      if (count != unlimited) next.push_back(intern({stack.rule, edge.target, count, stack.below}));
    }
  }
  return settle(std::move(next));
}

Matcher::PositionId Matcher::after(PositionId from, Token token) {
  if (std::ranges::count(lexicon_.markers, token) > 0) {
    // Markers belong to the outermost rule, and never to the JSON within it.
    Stacks outermost = *positions_[from].stacks;
    std::erase_if(outermost, [&](StackId id) { return stacks_[id].rule != 0; });
    from = position_of(std::move(outermost));
  }
  for (const char byte : lexicon_.bytes[token]) from = step(from, byte);
  return from;
}

template <class Visit>
void Matcher::search(const TokenTrie& trie, PositionId from, Visit visit) {
  // The cost ignores what is cached, so that a mask never depends on earlier answers.
  std::size_t cost = 0;
  positions_[from].search = ++search_;
  std::array<PositionId, Lexicon::max_token_bytes + 1> path{from};
  for (std::size_t i = 0; i + 1 < trie.nodes.size();) {
    const TokenTrie::Node node = trie.nodes[i];
    const PositionId next = step(path[node.depth], node.byte);
    if (next == nowhere) {
      i = node.after;
      continue;
    }
    ++i;
    for (auto t = node.first_token; t < trie.nodes[i].first_token; ++t) visit(trie.tokens[t], next);
    path[node.depth + 1] = next;
    Position& position = positions_[next];
    if (position.search == search_ || i == node.after) continue;
    if (cost > max_search_cost) {
      i = node.after;
    } else {
      cost += position.cost;
      position.search = search_;
    }
  }
}

const TokenMask& Matcher::allowed(PositionId from) {
  if (!positions_[from].mask.empty()) return positions_[from].mask;
  const std::size_t room = plain_room(from);
  const bool is_counted = room == 0 && is_in_counted_text(from);
  TokenMask mask = is_counted ? plain_in_counted_text(from) : lexicon_.plain_up_to[room];
  search(room > 0 || is_counted ? lexicon_.not_plain : lexicon_.ordinary, from,
         [&](Token token, PositionId) { allow(mask, token); });
  for (const Token marker : lexicon_.markers) {
    if (after(from, marker) != nowhere) allow(mask, marker);
  }
  if (std::ranges::count(*positions_[from].stacks, empty) > 0) {
    for (const Token token : lexicon_.end_tokens) allow(mask, token);
  }
  bytes_used_ += mask.size();
  return positions_[from].mask = std::move(mask);
}

std::size_t Matcher::plain_room(PositionId from) const {
  std::size_t room = 0;
  bool is_all_free = true;
  for (const StackId id : *positions_[from].stacks) {
    const Stack& stack = stacks_[id];
    const Rule& rule = grammar_[stack.rule];
    if (id != empty && rule.states[stack.state].is_free_text) {
      room = std::max<std::size_t>(room, rule.counts.max - stack.count);
    } else {
      is_all_free = false;
    }
  }
  if (room >= Lexicon::max_plain_length) return Lexicon::max_plain_length;
  return is_all_free ? room : 0;
}

bool Matcher::is_in_counted_text(PositionId from) const {
  bool length_matters = false;
  for (const StackId id : *positions_[from].stacks) {
    const Rule& rule = grammar_[stacks_[id].rule];
    if (id == empty || !rule.is_string) return false;
    length_matters |= rule.counts.matter(stacks_[id].count);
  }
  return length_matters && positions_[from].next_bytes.count() >= broad_bytes;
}

const Matcher::PlainTokens& Matcher::plain_tokens(PositionId from) {
  Stacks stacks = *positions_[from].stacks;
  for (StackId& id : stacks)
    id = intern({stacks_[id].rule, stacks_[id].state, uncounted, stacks_[id].below});
  from = position_of(std::move(stacks));
  const auto [found, is_new] = plain_tokens_.try_emplace(from);
  PlainTokens& plain = found->second;
  if (!is_new) return plain;

  plain.all = lexicon_.plain_up_to[0];
  std::unordered_map<std::uint64_t, std::vector<Token>> groups;
  search(lexicon_.ordinary, from, [&](Token token, PositionId next) {
    const std::uint8_t length = lexicon_.plain_lengths[token];
    if (length == 0) return;
    allow(plain.all, token);
    groups[std::uint64_t{next} << 8 | length].push_back(token);
  });
  bytes_used_ += plain.all.size();
  for (auto& [key, tokens] : groups) {
    bytes_used_ += tokens.capacity() * sizeof(Token);
    plain.groups.push_back(std::move(tokens));
  }
  return plain;
}

TokenMask Matcher::plain_in_counted_text(PositionId from) {
  const PlainTokens& plain = plain_tokens(from);
  TokenMask mask = plain.all;
  for (const std::vector<Token>& group : plain.groups) {
    if (after(from, group.front()) != nowhere) continue;
    for (const Token token : group) forbid(mask, token);
  }
  return mask;
}

}  // namespace troupe::grammar
