#pragma once

#include <functional>

#include "actors/shell/handle.hpp"
#include "engine/request.hpp"
#include "messages/messages.hpp"

namespace troupe {

/// The model has been placed, and its weights start to move.
struct Planned {
  Plan plan;
  std::vector<NodeReport> nodes;
};

struct LoadProgress {
  std::uint64_t done_bytes = 0;
};

/// Requests may be submitted from now on.
struct Ready {
  Handle scheduler;
};

/// One request was not taken. Others go on.
struct Refused {
  SequenceId sequence = 0;
  std::string text;
};

/// What the coordinator's actors tell their client. After a Failure the nodes are free again.
using Event = std::variant<Planned, LoadProgress, Ready, Output, Refused, Failure>;

/// Called from actors, so it must not block.
using Observer = std::function<void(Event)>;

}  // namespace troupe
