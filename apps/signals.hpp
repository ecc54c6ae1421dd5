#pragma once

#include <functional>

namespace troupe {

/// Makes SIGINT, SIGTERM and SIGHUP end the program once its workers have gone. Call it before any
/// thread starts. For a node such an end is the normal one.
void handle_signals(bool is_node);

/// While one exists, the first Ctrl-C calls `action` on another thread instead.
class InterruptCatcher {
 public:
  explicit InterruptCatcher(std::function<void()> action);
  InterruptCatcher(const InterruptCatcher&) = delete;
  ~InterruptCatcher();
};

/// While one exists, the first SIGINT or SIGTERM calls `action` on another thread instead, and a
/// second ends the process. The action must return at once.
class TerminationCatcher {
 public:
  explicit TerminationCatcher(std::function<void()> action);
  TerminationCatcher(const TerminationCatcher&) = delete;
  ~TerminationCatcher();
};

}  // namespace troupe
