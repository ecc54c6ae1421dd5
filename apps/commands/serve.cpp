#include "apps/commands/commands.hpp"

namespace troupe {

void execute(const ServeCommand& /*command*/) {
  throw UsageError("serve is not available yet");
}

}  // namespace troupe
