#include "engine/request.hpp"

#include "kernels/error.hpp"

namespace troupe {

void check_tokens(std::span<const Token> tokens, std::uint32_t vocabulary) {
  for (const Token token : tokens) {
    if (token < 0 || static_cast<std::uint32_t>(token) >= vocabulary) {
      fail("token id {} is outside the model's vocabulary of {}", token, vocabulary);
    }
  }
}

void check(const Request& request, std::uint32_t vocabulary, std::uint32_t context) {
  const std::size_t length = request.prompt.size();
  if (length == 0) fail("the prompt is empty; give at least one token");
  if (request.max_tokens == 0 && (!request.scores_prompt || length < 2)) {
    fail("there is nothing to predict: scoring needs at least two tokens");
  }
  if (length + (request.max_tokens > 0 ? 1 : 0) > context) {
    fail(
        "the prompt has {} tokens, but the context holds {}{}; shorten it, or raise --context if "
        "the model allows",
        length, context, request.max_tokens > 0 ? ", answer included" : "");
  }
  if (request.top_logprobs > max_top_logprobs) {
    fail("top_logprobs is {}, but must be at most {}", request.top_logprobs, max_top_logprobs);
  }
  check_tokens(request.prompt, vocabulary);
  check(request.sampling);
}

}  // namespace troupe
