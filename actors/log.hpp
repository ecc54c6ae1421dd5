#pragma once

#include <string_view>

namespace troupe {

/// Starts the log on stderr. Until then, lines are dropped.
void enable_log();

void log_info(std::string_view text);

}  // namespace troupe
