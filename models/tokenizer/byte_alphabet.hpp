#pragma once

#include <string>
#include <string_view>

namespace troupe::tokenizer {

/// Spells each byte as one printable character, as byte-level vocabularies do.
std::string spell_bytes(std::string_view bytes);

/// The bytes that a token spells. An added token with other characters stands for itself.
std::string read_spelling(std::string_view spelling);

}  // namespace troupe::tokenizer
