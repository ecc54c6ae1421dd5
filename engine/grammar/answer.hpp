#pragma once

#include "engine/grammar/compiler.hpp"
#include "engine/grammar/grammar.hpp"

namespace troupe::grammar {

/// The grammar of a whole answer, in which an end can always be reached by single `bytes`.
Grammar answer_grammar(const AnswerForm& form, const ByteSet& bytes);

}  // namespace troupe::grammar
