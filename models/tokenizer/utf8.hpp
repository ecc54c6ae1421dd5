#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace troupe::tokenizer {

/// What a string of bytes starts with.
struct Character {
  enum Form { whole, unfinished, invalid };
  Form form;
  char32_t code;
  /// For a broken character, the bytes before the fault, and at least one.
  std::size_t size;
};

Character first_multibyte_character(std::string_view bytes);

/// Decodes the start of `bytes`, which is not empty.
inline Character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  return lead < 0x80 ? Character{Character::whole, lead, 1} : first_multibyte_character(bytes);
}

/// Decodes the end of valid UTF-8, which is not empty.
Character last_character(std::string_view text);

/// Calls `visit(code, bytes)` for each character of valid UTF-8.
template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const Character character = first_character(text);
    visit(character.code, text.substr(0, character.size));
    text.remove_prefix(character.size);
  }
}

void append_multibyte_character(std::string& text, char32_t code);

inline void append_character(std::string& text, char32_t code) {
  code < 0x80 ? text.push_back(static_cast<char>(code)) : append_multibyte_character(text, code);
}

/// Fails unless `text` is valid UTF-8, naming the offset of the first fault.
void require_utf8(std::string_view text);

/// Valid UTF-8 without its leading Unicode white space.
std::string_view trim_left(std::string_view text);

/// Valid UTF-8 without its trailing Unicode white space.
std::string_view trim_right(std::string_view text);

}  // namespace troupe::tokenizer
