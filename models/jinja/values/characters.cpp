#include "models/jinja/values/characters.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "models/tokenizer/utf8.hpp"

namespace troupe::jinja {
namespace {

using Code = utf8proc_int32_t;

bool in_categories(char32_t character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<Code>(character));
  return category >= first && category <= last;
}

// A few letters, such as ß and ﬁ, have no single capital. Case folding spells them out.
void append_capital(Text& text, char32_t character, bool title) {
  std::array<Code, 4> codes{};
  int unused = 0;
  const auto code = static_cast<Code>(character);
  auto count = utf8proc_decompose_char(code, codes.data(), 4, UTF8PROC_CASEFOLD, &unused);
  if (count < 2 || !is_lower(character)) {
    codes[0] = code;
    count = 1;
  }
  for (int i = 0; i < count; ++i) {
    if (!title) {
      append_character(text, utf8proc_toupper(codes[i]));
    } else {
      append_character(text, i == 0 ? utf8proc_totitle(codes[i]) : codes[i]);
    }
  }
}

void append_lower(Text& result, std::string_view text, bool after_cased) {
  while (!text.empty()) {
    const char32_t character = pop_front(text);
    std::string_view rest = text;
    if (character == U'Σ' && after_cased && (rest.empty() || !is_cased(pop_front(rest)))) {
      result += "ς";
    } else if (character == U'İ') {
      result += "i\u0307";
    } else {
      append_character(result, utf8proc_tolower(static_cast<Code>(character)));
    }
    after_cased = is_cased(character);
  }
}

}  // namespace

char32_t pop_front(std::string_view& text) {
  spend(1);
  const tokenizer::Character first = tokenizer::first_character(text);
  text.remove_prefix(first.size);
  return first.code;
}

char32_t pop_back(std::string_view& text) {
  spend(1);
  const tokenizer::Character last = tokenizer::last_character(text);
  text.remove_suffix(last.size);
  return last.code;
}

void append_character(Text& text, char32_t character) {
  std::string bytes;
  tokenizer::append_character(bytes, character);
  text += bytes;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const tokenizer::Character first = tokenizer::first_character(text);
    if (first.form != tokenizer::Character::whole) return false;
    text.remove_prefix(first.size);
  }
  return true;
}

bool is_space(char32_t character) {
  return (character >= '\t' && character <= '\r') || (character >= 0x1C && character <= 0x1F) ||
         character == 0x85 || in_categories(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_letter(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_digit(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND);
}

bool is_alphanumeric(char32_t character) {
  return is_letter(character) ||
         in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_upper(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU);
}

bool is_lower(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL);
}

bool is_cased(char32_t character) {
  return is_upper(character) || is_lower(character);
}

bool is_printable(char32_t character) {
  return character == ' ' || in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

Text upper(std::string_view text) {
  Text result;
  while (!text.empty()) append_capital(result, pop_front(text), false);
  return result;
}

Text lower(std::string_view text) {
  Text result;
  append_lower(result, text, false);
  return result;
}

Text capitalized(std::string_view text) {
  Text result;
  if (text.empty()) return result;
  const char32_t first = pop_front(text);
  append_capital(result, first, true);
  append_lower(result, text, is_cased(first));
  return result;
}

Text capitalize_words(std::string_view text, bool (*in_word)(char32_t)) {
  Text result;
  while (!text.empty()) {
    result += pop_front_while(text, std::not_fn(in_word));
    result += capitalized(pop_front_while(text, in_word));
  }
  return result;
}

std::size_t find_first(std::string_view text, std::string_view part) {
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  const std::size_t offset = found ? static_cast<const char*>(found) - text.data() : text.npos;
  spend_on_bytes(std::min(offset, text.size()) + part.size());
  return offset;
}

std::size_t find_last(std::string_view text, std::string_view part) {
  // Reversing a window that doubles keeps the cost in step with the distance from the end.
  const Text wanted(part.rbegin(), part.rend());
  for (std::size_t window = 2 * part.size() + 64;; window *= 2) {
    const std::string_view end = text.substr(text.size() - std::min(window, text.size()));
    const std::size_t offset = find_first(Text(end.rbegin(), end.rend()), wanted);
    if (offset != text.npos) return text.size() - offset - part.size();
    if (window >= text.size()) return text.npos;
  }
}

}  // namespace troupe::jinja
