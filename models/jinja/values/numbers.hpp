#pragma once

#include "models/jinja/values/value.hpp"

namespace troupe::jinja {

/// Python's int(text, base), or nullopt if that fails or overflows. Base 0 reads it from a prefix.
std::optional<Value> parse_integer(std::string_view text, std::int64_t base);

/// Python's float(text), or nullopt if that fails or overflows.
std::optional<Value> parse_real(std::string_view text);

}  // namespace troupe::jinja
