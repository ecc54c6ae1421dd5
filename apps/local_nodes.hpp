#pragma once

#include <vector>

#include "actors/transport/cluster_key.hpp"
#include "apps/options.hpp"
#include "messages/address.hpp"
#include "models/spec.hpp"

namespace troupe {

/// What a node prints before its address, once it listens.
constexpr std::string_view listening_prefix = "listening on ";

/// The worker processes of `--nodes N`. They end with this object, and with this process however
/// that ends. Create it on the main thread. They read the key from stdin.
class LocalNodes {
 public:
  LocalNodes(const ModelSpec& model, const Placement& placement, const ClusterKey& key);
  LocalNodes(const LocalNodes&) = delete;
  ~LocalNodes() { stop_all(); }

  static std::string name_of(std::size_t index);
  const std::vector<Address>& addresses() const { return addresses_; }

  /// Kills the workers and waits for them. Any thread may call it.
  static void stop_all();

 private:
  std::vector<Address> addresses_;
};

}  // namespace troupe
