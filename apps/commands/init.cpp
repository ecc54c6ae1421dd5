#include "apps/commands/commands.hpp"

namespace troupe {

void execute(const InitCommand& /*command*/) {
  throw UsageError("init is not available yet");
}

}  // namespace troupe
