#pragma once

#include "apps/openai/served_model.hpp"
#include "engine/request.hpp"

namespace troupe::openai {

enum class Endpoint : std::uint8_t { chat, text };

struct Prompt {
  std::vector<Token> tokens;
  /// Of a text completion, unless it was given as tokens.
  std::optional<std::string> text;
};

/// What a client asks for, checked.
struct Order {
  Endpoint endpoint = Endpoint::chat;
  std::vector<Prompt> prompts;
  std::uint32_t choices_per_prompt = 1;
  /// What every choice asks of the engine, but for its prompt and seed.
  Request request;
  std::vector<std::string> stops;
  ReplyShape shape;
  bool allows_parallel_calls = true;
  bool streams = false;
  bool streams_usage = false;
  bool echoes = false;
  bool wants_logprobs = false;
  bool wants_token_ids = false;
};

/// Parses, renders and tokenizes a request's body, which can take long. Throws a Refusal.
Order read_order(Endpoint endpoint, std::string_view text, const ServedModel& served);

}  // namespace troupe::openai
