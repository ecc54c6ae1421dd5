#include <nlohmann/json.hpp>

#include "apps/http/message.hpp"
#include "apps/openai/request/body.hpp"
#include "apps/openai/request/readers.hpp"

namespace troupe::openai {
namespace {

constexpr std::size_t max_items = 100'000;

/// Most templates take only a string, so parts are joined.
std::string read_content(const Field& content) {
  if (!content.is_list()) return content.text();
  std::string text;
  const char* separator = "";
  for (const Field& part : content.items(max_items)) {
    part.value();
    text += std::exchange(separator, "\n") + part[part["type"].one_of({"text", "refusal"})].text();
  }
  return text;
}

/// Templates take an object. A call that was cut short stays text, so that the chat can go on.
OrderedJson read_arguments(const Field& arguments) try {
  if (!arguments.is_text()) return arguments ? *arguments.object() : OrderedJson::object();
  return arguments.text().empty() ? OrderedJson::object() : parse_body(arguments.text());
} catch (const http::Refusal&) {
  if (!arguments.is_text()) throw;
  return arguments.value();
}

OrderedJson read_calls(const Field& calls) {
  OrderedJson result;
  for (const Field& call : calls.items(max_items)) {
    if (call["type"]) call["type"].one_of({"function"});
    result.push_back({{"type", "function"},
                      {"function",
                       {{"name", call["function"]["name"].text()},
                        {"arguments", read_arguments(call["function"]["arguments"])}}}});
    if (call["id"]) result.back()["id"] = call["id"].text();
  }
  return result;
}

OrderedJson read_message(const Field& field, bool knows_developer) {
  OrderedJson message = field.value();
  const std::string_view role =
      field["role"].one_of({"system", "developer", "user", "assistant", "tool"});
  if (role == "developer" && !knows_developer) message["role"] = "system";
  field["audio"].unsupported();
  field["function_call"].unsupported();
  const bool is_silent = role == "assistant" && !field["content"];
  message["content"] = is_silent ? "" : read_content(field["content"]);
  // An empty list becomes null, since templates ask only whether there is one.
  if (field["tool_calls"]) message["tool_calls"] = read_calls(field["tool_calls"]);
  return message;
}

}  // namespace

OrderedJson read_messages(const Field& messages, const ChatTemplate& chat_template) {
  const bool knows_developer =
      chat_template.mentions("'developer'") || chat_template.mentions("\"developer\"");
  OrderedJson result = OrderedJson::array();
  messages.value();
  for (const Field& message : messages.items(max_items))
    result.push_back(read_message(message, knows_developer));
  if (result.empty()) messages.refuse("is empty; give at least one message");
  return result;
}

}  // namespace troupe::openai
