#pragma once

#include <string>
#include <string_view>

namespace troupe::tokenizer {

/// Respells an Oniguruma expression so that it means the same to PCRE2. Fails on a construct that
/// the two would read differently and that has no simple respelling.
std::string to_pcre2(std::string_view expression);

}  // namespace troupe::tokenizer
