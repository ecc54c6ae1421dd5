#pragma once

#include "engine/grammar/grammar.hpp"
#include "engine/grammar/language.hpp"

namespace troupe::grammar {

/// Makes an empty rule read the texts of a language of ASCII as they are.
void spell_bare(const Language& language, RuleWriter& rule);

/// Makes an empty rule read the JSON strings whose values are in a language. Characters count.
void spell_quoted(const Language& language, RuleWriter& rule);

}  // namespace troupe::grammar
