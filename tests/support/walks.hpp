#pragma once

#include <optional>
#include <random>

#include "engine/grammar/compiler.hpp"

namespace troupe::test {

/// A vocabulary with every byte, with tokens that straddle JSON's parts and characters, and with
/// special tokens: "<end>", "<pad>", "</think>", "[TOOL_CALLS]" and "<|python_tag|>".
Tokenizer json_tokenizer(bool is_sentencepiece);

/// Drives constraints as a model would.
class Walker {
 public:
  Walker(const Tokenizer& given, std::size_t size, std::string_view end_text);

  /// Some allowed token. The further into an answer, the likelier it is to close something.
  Token choose(const TokenMask& mask, std::size_t step);

  /// A random answer, or nullopt if it has not ended after `steps` tokens. A dead end is an Error.
  std::optional<std::string> walk(std::shared_ptr<const Constraint> point,
                                  std::size_t steps = 1500);

  /// Whether a text is a whole answer when cut into tokens at random.
  bool accepts(std::shared_ptr<const Constraint> point, std::string_view text);

  const Tokenizer tokenizer;
  const Token end;
  const ConstraintCompiler compiler;
  std::vector<std::string> bytes;

 private:
  std::vector<Token> all_;
  std::vector<Token> ascii_;
  std::vector<Token> closers_;
  std::mt19937 random_{1};
};

}  // namespace troupe::test
