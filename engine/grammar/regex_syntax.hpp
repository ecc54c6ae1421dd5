#pragma once

#include <limits>

#include "engine/grammar/language.hpp"

namespace troupe::grammar {

/// Ranges of code points, with both ends included.
using CodeSet = std::vector<std::pair<char32_t, char32_t>>;

struct Regex {
  enum class Kind : std::uint8_t {
    character,
    sequence,
    choice,
    repeat,
    begin,
    end,
    if_ahead,
    unless_ahead
  };
  static constexpr std::uint32_t endless = std::numeric_limits<std::uint32_t>::max();

  Kind kind;
  std::vector<Regex> parts;
  CodeSet codes;
  std::uint32_t min = 0;
  std::uint32_t max = 0;
};

/// Parses ECMAScript's syntax into a choice of sequences. An Error's text continues a sentence
/// whose subject is the pattern.
Regex parse_regex(std::string_view pattern, Budget& budget);

}  // namespace troupe::grammar
