#include "apps/openai/logprobs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "apps/openai/json_text.hpp"
#include "models/tokenizer/utf8.hpp"

namespace troupe::openai {
namespace {

/// It reads back bit for bit. JSON has no infinity, for which OpenAI writes -9999.
std::string number(float logprob) {
  return std::isfinite(logprob) ? fmt::format("{:#}", double{logprob}) : "-9999.0";
}

std::span<const unsigned char> as_numbers(const std::string& bytes) {
  return {reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()};
}

/// A token that is part of a character is spelt in hexadecimal, as at OpenAI.
std::string name_of(const std::string& bytes, std::string_view prefix) {
  for (std::string_view rest = bytes; !rest.empty();) {
    const tokenizer::Character character = tokenizer::first_character(rest);
    if (character.form != tokenizer::Character::whole)
      return quote(fmt::format("{}\\x{:02x}", prefix, fmt::join(as_numbers(bytes), "\\x")));
    rest.remove_prefix(character.size);
  }
  return quote(bytes);
}

}  // namespace

void Logprobs::add(const Prediction& prediction, std::size_t offset) {
  std::string top;
  if (endpoint_ == Endpoint::chat) {
    for (const Candidate& each : prediction.top) add_item(top, '{' + chat_members(each) + '}');
    return add_item(tokens_, fmt::format(R"({{{},"top_logprobs":[{}]}})",
                                         chat_members(prediction.chosen), top));
  }
  // The chosen token is always there. Of tokens with one name, the likeliest stays.
  std::vector<std::string> names;
  const auto add_alternative = [&](const Candidate& candidate) {
    std::string name = name_of(bytes_of(candidate.token), "bytes:");
    if (std::ranges::count(names, name) == 0) add_item(top, name + ':' + number(candidate.logprob));
    names.push_back(std::move(name));
  };
  std::ranges::for_each(prediction.top, add_alternative);
  add_alternative(prediction.chosen);
  add_item(tokens_, names.back());
  add_item(values_, number(prediction.chosen.logprob));
  add_item(alternatives_, '{' + top + '}');
  add_item(offsets_, std::to_string(offset));
}

void Logprobs::add_first(Token token) {
  tokens_ = name_of(bytes_of(token), "bytes:");
  values_ = alternatives_ = "null";
  offsets_ = "0";
}

std::string Logprobs::json() const {
  if (endpoint_ == Endpoint::chat)
    return fmt::format(R"({{"content":[{}],"refusal":null}})", tokens_);
  return fmt::format(
      R"({{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],"text_offset":[{}]}})", tokens_,
      values_, alternatives_, offsets_);
}

std::string Logprobs::bytes_of(Token token) const {
  return served_->tokenizer ? served_->tokenizer->bytes(token) : fmt::format("token_id:{}", token);
}

std::string Logprobs::chat_members(const Candidate& candidate) const {
  const std::string bytes = bytes_of(candidate.token);
  return fmt::format(R"("token":{},"logprob":{},"bytes":[{}])", name_of(bytes, ""),
                     number(candidate.logprob), fmt::join(as_numbers(bytes), ","));
}

}  // namespace troupe::openai
