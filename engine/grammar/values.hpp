#pragma once

#include "engine/grammar/compiler.hpp"
#include "engine/grammar/scalars.hpp"

namespace troupe::grammar {

/// Adds the rules for the JSON values that a schema accepts, and returns the outermost.
RuleId add_schema(const SchemaSource& source, bool must_be_object, Grammar& grammar,
                  ScalarRules& scalars, Budget& budget);

}  // namespace troupe::grammar
