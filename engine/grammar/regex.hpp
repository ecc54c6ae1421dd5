#pragma once

#include "engine/grammar/language.hpp"

namespace troupe::grammar {

/// The texts in which a pattern finds a match. An Error's text continues a sentence whose subject
/// is the pattern.
Language matching(std::string_view pattern, Budget& budget);

}  // namespace troupe::grammar
