#pragma once

#include <string>
#include <string_view>

namespace troupe::tokenizer {

/// Whether PCRE2 accepts an expression.
using Compiles = bool (*)(const std::string& expression);

/// Respells an Oniguruma expression so that it means the same to PCRE2. Fails on a construct that
/// the two would read differently and that has no simple respelling.
std::string to_pcre2(std::string_view expression, Compiles compiles);

}  // namespace troupe::tokenizer
