#pragma once

#include "apps/openai/logprobs.hpp"
#include "engine/reply/parser.hpp"
#include "engine/stop_filter.hpp"
#include "models/tokenizer/detokenizer.hpp"

namespace troupe::openai {

/// A tool call, or more of one, which then has no name.
struct Call {
  std::size_t index = 0;
  std::string name;
  std::string arguments;
};

/// What a choice has gained since it was last sent.
struct Portion {
  Logprobs logprobs;
  std::string reasoning;
  std::string content;
  std::vector<Call> calls;
  std::vector<Token> tokens;
};

enum class Ending : std::uint8_t { not_yet, stop, length, tool_calls };

/// Turns one sequence's tokens into an answer. It takes them one by one, so nothing depends on how
/// they were grouped.
class Choice {
 public:
  /// The arguments must outlive it.
  Choice(const Order& order, const Prompt& prompt, const ServedModel& served);

  void take(const Output& output);
  Portion take_portion();

  const Portion& portion() const { return portion_; }
  const Prompt& prompt() const { return prompt_; }
  Ending ending() const { return ending_; }
  std::size_t tokens() const { return tokens_; }
  std::size_t reasoning_tokens() const { return reasoning_tokens_; }
  std::size_t cached_tokens() const { return cached_tokens_; }

 private:
  void read_prompt();
  void add_token(const Prediction& prediction, bool is_end_token);
  void add_pieces(const std::vector<ReplyPiece>& pieces);
  bool is_cut() const { return stops_.has_stopped() || has_surplus_call_; }
  void end(Ending ending);

  const Order& order_;
  const Prompt& prompt_;
  const ServedModel& served_;
  std::optional<Detokenizer> detokenizer_;
  StopFilter stops_;
  ReplyParser parser_;
  Portion portion_;
  Ending ending_ = Ending::not_yet;

  /// Where each token of a scored prompt starts, and how many of them have been reported.
  std::vector<std::size_t> prompt_offsets_;
  std::size_t scored_ = 0;
  /// The characters so far, the prompt's included.
  std::size_t offset_ = 0;
  std::size_t calls_ = 0;
  bool has_surplus_call_ = false;
  std::size_t tokens_ = 0;
  std::size_t reasoning_tokens_ = 0;
  std::size_t cached_tokens_ = 0;
};

}  // namespace troupe::openai
