#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/tokenizer/model_file.hpp"

namespace troupe::tokenizer {

/// What both kinds of tokenizer.model hold: pieces of text, where any two that spell a third merge.
struct PieceList {
  enum class Role {
    /// Merges, and is merged.
    word,
    /// Found in the text as given.
    special,
    /// Found in the normalized text, and never merged.
    frozen,
    /// Only has an id.
    inert
  };
  struct Entry {
    std::string text;
    Role role = Role::word;
    /// The pair that spells the piece with the highest score merges first, the leftmost of equals.
    double score = 0;
  };

  /// By id.
  std::vector<Entry> entries;
  Ends ends;
};

/// Each also sets the stages of `description`, and the options of its model.
PieceList read_sentencepiece(std::string_view contents, const std::string& file, Json& description);
PieceList read_tiktoken(std::string_view contents, const std::string& file, Json& description);

/// Whether the contents start like a list of tiktoken ranks.
bool is_tiktoken(std::string_view contents);

}  // namespace troupe::tokenizer
