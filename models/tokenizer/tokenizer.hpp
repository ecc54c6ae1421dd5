#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "kernels/token.hpp"

namespace troupe {

namespace tokenizer {
struct Pipeline;
}

/// Turns text into tokens as a checkpoint's `tokenizer.json` says. Threads may share one.
class Tokenizer {
 public:
  /// Reads `tokenizer.json` and, if the folder has one, `tokenizer_config.json`.
  explicit Tokenizer(const std::filesystem::path& folder);

  /// The tokens of UTF-8 text. `add_special_tokens` puts the tokenizer's frame, such as a BOS
  /// token, around them. Special tokens that the text spells out are recognised either way.
  std::vector<Token> encode(std::string_view text, bool add_special_tokens) const;

 private:
  friend class Detokenizer;
  std::shared_ptr<const tokenizer::Pipeline> pipeline_;
};

}  // namespace troupe
