#include "apps/workers.hpp"

#include "apps/cluster_file.hpp"

namespace troupe {

Workers::Workers(const ModelSpec& model, const Placement& placement) : local_(model, placement) {
  for (const Address& address : local_.addresses())
    members_.push_back({LocalNodes::name_of(members_.size()), address});
  if (placement.cluster_file.empty()) return;
  for (const NodeEntry& node : read_cluster_file(placement.cluster_file))
    members_.push_back({node.options.name, node.address});
}

}  // namespace troupe
