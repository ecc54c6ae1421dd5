#pragma once

#include <string_view>

#include "models/jinja/values/budget.hpp"

// Python's view of the characters of valid UTF-8.
namespace troupe::jinja {

/// Removes the first or the last character from a text that is not empty, and returns it.
char32_t pop_front(std::string_view& text);
char32_t pop_back(std::string_view& text);
void append_character(Text& text, char32_t character);
bool is_utf8(std::string_view text);

bool is_space(char32_t character);
bool is_letter(char32_t character);
bool is_digit(char32_t character);
bool is_alphanumeric(char32_t character);
bool is_upper(char32_t character);
bool is_lower(char32_t character);
bool is_cased(char32_t character);
bool is_printable(char32_t character);

Text upper(std::string_view text);
Text lower(std::string_view text);
/// The first character in title case and the others in lower case.
Text capitalized(std::string_view text);

/// Removes the longest prefix whose characters all pass `test`, and returns it.
template <class Test>
std::string_view pop_front_while(std::string_view& text, Test test) {
  const std::string_view whole = text;
  for (std::string_view rest = text; !rest.empty() && test(pop_front(rest));) text = rest;
  return whole.substr(0, whole.size() - text.size());
}

template <class Test>
std::string_view pop_back_while(std::string_view& text, Test test) {
  const std::string_view whole = text;
  for (std::string_view rest = text; !rest.empty() && test(pop_back(rest));) text = rest;
  return whole.substr(text.size());
}

/// Capitalizes each run of characters that pass `in_word`.
Text capitalize_words(std::string_view text, bool (*in_word)(char32_t));

/// Byte offsets, or npos. Unlike string_view's, these searches take linear time on any input.
std::size_t find_first(std::string_view text, std::string_view part);
std::size_t find_last(std::string_view text, std::string_view part);

}  // namespace troupe::jinja
