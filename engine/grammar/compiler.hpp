#pragma once

#include <span>

#include "engine/constraint.hpp"
#include "engine/reply/format.hpp"
#include "models/files/json.hpp"
#include "models/tokenizer/tokenizer.hpp"

namespace troupe {

namespace grammar {
class Lexicon;
}

/// A JSON Schema within a request.
struct SchemaSource {
  /// Null stands for any JSON object.
  const OrderedJson* schema = nullptr;
  /// What errors call it, such as "response_format.json_schema.schema".
  std::string origin;
};

struct ToolSchema {
  std::string name;
  SchemaSource parameters;
};

/// The answers that a request accepts: after any reasoning, either content or calls.
struct AnswerForm {
  enum class Content : std::uint8_t {
    /// A call is required.
    none,
    /// Any text, which calls may follow.
    text,
    json,
  };

  Reasoning reasoning = Reasoning::none;
  Content content = Content::json;
  SchemaSource json;
  ToolSyntax syntax = ToolSyntax::none;
  /// The functions that may be called.
  std::vector<ToolSchema> tools;
  bool parallel_calls = true;
};

/// Makes constraints for one model. Threads may share it, and constraints may outlive it.
class ConstraintCompiler {
 public:
  /// Indexes the vocabulary. `vocabulary_size` is the model's, which may exceed the tokenizer's.
  ConstraintCompiler(const Tokenizer& tokenizer, std::size_t vocabulary_size,
                     std::span<const Token> end_tokens);

  /// The start of an answer. An Error names the keyword that cannot be honoured, and its path.
  std::shared_ptr<const Constraint> compile(const AnswerForm& form) const;

 private:
  std::shared_ptr<const grammar::Lexicon> lexicon_;
};

}  // namespace troupe
