#include "models/tokenizer/byte_alphabet.hpp"

#include <array>

#include "models/tokenizer/utf8.hpp"

namespace troupe::tokenizer {
namespace {

/// A byte that is printable in Latin-1 is its own letter. The other 68 follow U+00FF in order.
struct Alphabet {
  constexpr Alphabet() {
    bytes.fill(-1);
    char32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      letters[byte] = printable ? byte : spare++;
      bytes[letters[byte]] = byte;
    }
  }

  std::array<char32_t, 256> letters{};
  std::array<int, 256 + 68> bytes{};
};

constexpr Alphabet alphabet;

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    append_character(spelling, alphabet.letters[static_cast<unsigned char>(byte)]);
  }
  return spelling;
}

std::string read_spelling(std::string_view spelling) {
  std::string bytes;
  bool is_spelt = true;
  for_each_character(spelling, [&](char32_t code, std::string_view /*letter*/) {
    is_spelt = is_spelt && code < alphabet.bytes.size() && alphabet.bytes[code] >= 0;
    if (is_spelt) bytes += static_cast<char>(alphabet.bytes[code]);
  });
  return is_spelt ? bytes : std::string(spelling);
}

}  // namespace troupe::tokenizer
