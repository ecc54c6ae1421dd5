#include "models/tokenizer/vocabulary.hpp"

#include <utility>

namespace troupe::tokenizer {
namespace {

std::uint32_t hash_of(std::string_view text) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>{}(text));
}

}  // namespace

bool Vocabulary::add(std::string_view text, Token token) {
  if (token >= end()) extents_.resize(token + 1);
  const std::uint32_t hash = hash_of(text);
  Slot& slot = slots_[probe(text, hash)];
  if (slot.token != no_token || extents_[token].start != Extent::unused) return false;
  slot = {hash, token};
  extents_[token] = {static_cast<std::uint32_t>(texts_.size()),
                     static_cast<std::uint32_t>(text.size())};
  texts_ += text;
  if (static_cast<std::size_t>(++size_) * 2 > slots_.size()) grow();
  return true;
}

Token Vocabulary::find(std::string_view text) const {
  return slots_[probe(text, hash_of(text))].token;
}

std::string_view Vocabulary::text(Token token) const {
  if (token < 0 || token >= end() || extents_[token].start == Extent::unused) return {};
  return {texts_.data() + extents_[token].start, extents_[token].size};
}

std::size_t Vocabulary::probe(std::string_view wanted, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t index = hash & mask;; index = (index + 1) & mask) {
    const Slot& slot = slots_[index];
    if (slot.token == no_token || (slot.hash == hash && text(slot.token) == wanted)) return index;
  }
}

void Vocabulary::grow() {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
    if (slot.token != no_token) slots_[probe(text(slot.token), slot.hash)] = slot;
  }
}

}  // namespace troupe::tokenizer
