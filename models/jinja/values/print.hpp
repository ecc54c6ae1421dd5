#pragma once

#include "models/jinja/values/value.hpp"

namespace troupe::jinja {

/// Appends Python's str() of a value. Undefined prints as nothing.
void print(Text& out, const Value& value);
Value to_string(const Value& value);
Text repr(const Value& value);

/// Jinja's `escape`: markup stays as it is.
Value escape_html(const Value& value);

/// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator = ", ";
  Text key_separator = ": ";
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace troupe::jinja
