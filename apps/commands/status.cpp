#include "apps/commands/commands.hpp"

namespace troupe {

void execute(const StatusCommand& /*command*/) {
  throw UsageError("status is not available yet");
}

}  // namespace troupe
