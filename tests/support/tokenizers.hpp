#pragma once

#include <string>
#include <vector>

#include "models/tokenizer/tokenizer.hpp"

namespace troupe::test {

/// The parts of a `tokenizer.json`, as JSON. Texts in `vocab` and `merges` are not escaped.
struct TokenizerRecipe {
  /// Members of the top object other than "model", each followed by a comma.
  std::string stages;
  /// Members of "model" other than its tables, each followed by a comma.
  std::string options;
  std::vector<std::string> vocab;
  /// Each is "left right". Their results are appended to the vocabulary.
  std::vector<std::string> merges;
  std::string config = "{}";

  /// The whole vocabulary, in order of id.
  std::vector<std::string> texts() const;
  Tokenizer load() const;
};

/// GPT-2's pipeline, in which a byte's id is its value. "<end>" is special.
TokenizerRecipe byte_level_recipe();

/// Llama 2's pipeline, in which a byte's id is its value. "<s>" is special, and starts a text.
TokenizerRecipe sentencepiece_recipe();

/// Loads a tokenizer from the contents of its two files.
Tokenizer load_tokenizer(std::string_view description, std::string_view config = "{}");

}  // namespace troupe::test
