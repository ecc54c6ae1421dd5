#include "apps/conversation.hpp"

#include <nlohmann/json.hpp>

namespace troupe {
namespace {

// A template writes its own special tokens.
std::vector<Token> encode_chat(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                               const OrderedJson& messages) {
  return tokenizer.encode(chat_template.render(messages), false);
}

}  // namespace

std::vector<Token> Conversation::prompt_for(const std::string& question) const {
  OrderedJson messages = OrderedJson::array();
  const auto add = [&](const char* role, const std::string& content) {
    messages.push_back({{"role", role}, {"content", content}});
  };
  if (system_) add("system", *system_);
  for (const auto& [asked, answered] : turns_) {
    add("user", asked);
    add("assistant", answered);
  }
  add("user", question);
  return encode_chat(template_, tokenizer_, messages);
}

std::vector<Token> chat_prompt(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                               std::string_view messages) {
  return encode_chat(chat_template, tokenizer,
                     parse_json<OrderedJson>(messages, "the message list"));
}

}  // namespace troupe
