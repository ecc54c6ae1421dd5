#pragma once

#include <optional>

#include "actors/transport/cluster_key.hpp"
#include "actors/transport/liveness.hpp"

namespace caf {
class actor_system_config;
}

namespace troupe {

/// Gives a system CAF's I/O module, with a random node id and a LinkBroker. With no key it has the
/// test multiplexer, and so no threads or sockets.
void load_middleman(caf::actor_system_config& config, Liveness::Policy policy,
                    const std::optional<ClusterKey>& key);

}  // namespace troupe
