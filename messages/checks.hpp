#pragma once

// What decode() cannot know: whether a message's numbers make sense. Specs are checked by lower(),
// steps by the executor and their results by the batcher.

#include "messages/messages.hpp"

namespace troupe {

void check(const NodeReport& report);
void check(const Assignment& assignment);

}  // namespace troupe
