#pragma once

#include <span>
#include <string>

#include "engine/grammar/grammar.hpp"
#include "engine/step.hpp"
#include "models/tokenizer/tokenizer.hpp"

namespace troupe::grammar {

inline void allow(TokenMask& mask, Token token) {
  mask[token / 8] |= 1 << token % 8;
}

inline void forbid(TokenMask& mask, Token token) {
  mask[token / 8] &= ~(1 << token % 8);
}

/// Tokens by their bytes, laid out in the order of a walk that goes deep first.
struct TokenTrie {
  struct Node {
    /// The first node that is not below this one.
    std::uint32_t after;
    /// Its tokens run from here to the next node's.
    std::uint32_t first_token;
    /// The number of bytes before this one.
    std::uint16_t depth;
    std::uint8_t byte;
  };

  TokenTrie() = default;
  TokenTrie(std::vector<Token> members, std::span<const std::string> bytes);

  /// The last only ends the tokens of the one before it.
  std::vector<Node> nodes;
  std::vector<Token> tokens;
};

/// A model's vocabulary, indexed for finding the tokens that a grammar allows.
class Lexicon {
 public:
  /// Longer tokens are never allowed.
  static constexpr std::size_t max_token_bytes = 1024;
  /// A plain token is up to this many whole characters, none of which JSON must escape.
  static constexpr std::size_t max_plain_length = 32;

  Lexicon(const Tokenizer& tokenizer, std::size_t size, std::span<const Token> ends);

  std::vector<std::string> bytes;
  std::vector<Token> end_tokens;
  /// The special tokens that stand around reasoning and calls.
  std::vector<Token> markers;
  /// The bytes that are tokens by themselves.
  ByteSet single_bytes;
  /// The tokens that are neither special nor end tokens, and those of them that are not plain.
  TokenTrie ordinary;
  TokenTrie not_plain;
  /// The characters of each plain token, and 0 for any other.
  std::vector<std::uint8_t> plain_lengths;
  /// For each n, the plain tokens of at most n characters.
  std::vector<TokenMask> plain_up_to;
};

}  // namespace troupe::grammar
