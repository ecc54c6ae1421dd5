#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/jinja/values/value.hpp"

namespace troupe::jinja {

struct Token {
  enum class Type { text, name, constant, symbol, end };

  Type type = Type::end;
  int line = 0;
  /// As written. The delimiters of tags are the symbols `{{`, `}}`, `{%` and `%}`.
  std::string_view spelling;
  /// Of text and constants.
  Value value;
};

/// Turns CRLF and CR into LF and drops one final newline, as Jinja does before it reads a source.
std::string normalize_newlines(std::string_view source);

/// Splits a normalized source, with trim_blocks and lstrip_blocks. `line` follows the progress.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace troupe::jinja
