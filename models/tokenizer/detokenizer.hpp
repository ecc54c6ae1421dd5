#pragma once

#include <memory>
#include <span>
#include <string>

#include "models/tokenizer/tokenizer.hpp"

namespace troupe {

/// Turns a stream of tokens into valid UTF-8, never splitting a character between two results.
/// Special tokens and ids outside the vocabulary give no text.
class Detokenizer {
 public:
  /// Continues the text of `preceding`, or starts a text if that is empty. Special tokens that are
  /// named in `shown` give their names.
  Detokenizer(const Tokenizer& tokenizer, std::span<const Token> preceding,
              std::span<const std::string_view> shown = {});
  Detokenizer(Detokenizer&&) noexcept;
  Detokenizer& operator=(Detokenizer&&) noexcept;
  ~Detokenizer();

  /// The text that this token completes.
  std::string push(Token token);

  /// What is still held back: U+FFFD for a character that was never completed.
  std::string finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace troupe
