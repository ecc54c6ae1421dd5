#pragma once

// Responses are written as text, because a tree of values for each token would cost far more.

#include "apps/http/message.hpp"

namespace troupe::openai {

/// A JSON string. What is not UTF-8 becomes U+FFFD.
std::string quote(std::string_view text);

/// Adds an item to the inside of a list or an object.
void add_item(std::string& items, std::string_view item);

std::string error_json(const http::Refusal& refusal);

/// A server-sent event.
std::string event(std::string_view data);

/// Random letters and digits.
std::string random_id(std::size_t length);

}  // namespace troupe::openai
