#pragma once

#include "models/files/json.hpp"

namespace troupe::openai {

/// Reads a request's JSON object, in time linear in its size, which OrderedJson::parse does not.
/// Throws a Refusal as soon as it nests too deep.
OrderedJson parse_body(std::string_view text);

}  // namespace troupe::openai
