#include "models/tokenizer/utf8.hpp"

#include <utf8proc.h>

#include "kernels/error.hpp"

namespace troupe::tokenizer {
namespace {

bool is_space(char32_t code) {
  if ((code >= '\t' && code <= '\r') || code == 0x85) return true;
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

}  // namespace

// utf8proc's decoder cannot tell an unfinished character from an invalid one, as streaming must.
Character first_multibyte_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0xC2 || lead > 0xF4) return {Character::invalid, 0, 1};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (i == bytes.size()) return {Character::unfinished, 0, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {Character::invalid, 0, i};
    code = code << 6 | (byte & 0x3FU);
  }
  return {Character::whole, code, size};
}

Character last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while ((text[start] & 0xC0) == 0x80) --start;
  return first_character(text.substr(start));
}

void append_multibyte_character(std::string& text, char32_t code) {
  utf8proc_uint8_t bytes[4];
  text.append(reinterpret_cast<char*>(bytes),
              utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes));
}

void require_utf8(std::string_view text) {
  for (std::size_t offset = 0; offset < text.size();) {
    const Character character = first_character(text.substr(offset));
    if (character.form != Character::whole) {
      fail("the text is not valid UTF-8 at byte {} (0x{:02X}): convert it to UTF-8", offset,
           static_cast<unsigned char>(text[offset]));
    }
    offset += character.size;
  }
}

std::string_view trim_left(std::string_view text) {
  while (!text.empty()) {
    const Character character = first_character(text);
    if (!is_space(character.code)) break;
    text.remove_prefix(character.size);
  }
  return text;
}

std::string_view trim_right(std::string_view text) {
  while (!text.empty()) {
    const Character character = last_character(text);
    if (!is_space(character.code)) break;
    text.remove_suffix(character.size);
  }
  return text;
}

}  // namespace troupe::tokenizer
