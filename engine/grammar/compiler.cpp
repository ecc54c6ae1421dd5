#include "engine/grammar/compiler.hpp"

#include <mutex>

#include "engine/grammar/answer.hpp"
#include "engine/grammar/matcher.hpp"

namespace troupe {
namespace {

using grammar::Matcher;

/// What all points of one constraint share.
struct Compiled {
  std::shared_ptr<const grammar::Lexicon> lexicon;
  grammar::Grammar grammar;
  /// Guards the matchers, which fill their caches as they are asked.
  std::mutex mutex;
  /// A full one is replaced, and freed when the last point has left it.
  std::shared_ptr<Matcher> matcher;

  void renew_matcher() { matcher = std::make_shared<Matcher>(grammar, *lexicon); }
};

class Point final : public Constraint {
 public:
  Point(std::shared_ptr<Compiled> compiled, Matcher::PositionId position)
      : compiled_(std::move(compiled)), matcher_(compiled_->matcher), position_(position) {}

  TokenMask allowed() const override {
    const std::lock_guard lock(compiled_->mutex);
    catch_up();
    return matcher_->allowed(position_);
  }

  std::shared_ptr<const Constraint> after(Token token) const override {
    const std::lock_guard lock(compiled_->mutex);
    catch_up();
    return std::make_shared<Point>(compiled_, matcher_->after(position_, token));
  }

 private:
  void catch_up() const {
    if (compiled_->matcher->is_full()) compiled_->renew_matcher();
    if (matcher_ == compiled_->matcher) return;
    position_ = compiled_->matcher->adopt(*matcher_, position_);
    matcher_ = compiled_->matcher;
  }

  std::shared_ptr<Compiled> compiled_;
  mutable std::shared_ptr<Matcher> matcher_;
  mutable Matcher::PositionId position_;
};

}  // namespace

ConstraintCompiler::ConstraintCompiler(const Tokenizer& tokenizer, std::size_t vocabulary_size,
                                       std::span<const Token> end_tokens)
    : lexicon_(std::make_shared<grammar::Lexicon>(tokenizer, vocabulary_size, end_tokens)) {}

std::shared_ptr<const Constraint> ConstraintCompiler::compile(const AnswerForm& form) const {
  if (lexicon_->end_tokens.empty())
    fail("the model has no end token, so its answers cannot be held to a format");
  const auto compiled = std::make_shared<Compiled>();
  compiled->lexicon = lexicon_;
  compiled->grammar = grammar::answer_grammar(form, lexicon_->single_bytes);
  compiled->renew_matcher();
  return std::make_shared<Point>(compiled, compiled->matcher->start());
}

}  // namespace troupe
