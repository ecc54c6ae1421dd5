#pragma once

// The parts of read_order().

#include "apps/openai/request/field.hpp"
#include "apps/openai/request/order.hpp"

namespace troupe::openai {

/// OpenAI's limit.
constexpr std::uint32_t max_alternatives = 20;

/// Refuses a field that needs text, if the model has no tokenizer.
const Tokenizer& tokenizer_for(const Field& field, const ServedModel& served);

/// Refuses at once a text that is far too long for the context, since tokenizing it takes seconds.
std::vector<Token> encode_prompt(const Field& field, std::string_view text,
                                 bool adds_special_tokens, const ServedModel& served);

/// How to choose tokens, and when to end.
void read_sampling(Parameters& body, const ServedModel& served, Order& order);

/// Each reads its endpoint's prompts and own parameters. They leave in `form` what the answer must
/// keep to, and return the field that asks for that, which is absent if there is no constraint.
Field read_chat(Parameters& body, const ServedModel& served, Order& order, AnswerForm& form);
Field read_text(Parameters& body, const ServedModel& served, Order& order, AnswerForm& form);

/// Returns whether the format asks for JSON.
bool read_response_format(const Field& format, AnswerForm& form);

/// The messages as templates expect them.
OrderedJson read_messages(const Field& messages, const ChatTemplate& chat_template);

/// Sets the order's tools and the form's. Returns whether calls must be constrained.
bool read_tools(Parameters& body, const ServedModel& served, Order& order, AnswerForm& form);

}  // namespace troupe::openai
