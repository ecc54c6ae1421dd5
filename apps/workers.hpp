#pragma once

#include "actors/member.hpp"
#include "actors/transport/cluster_key.hpp"
#include "apps/local_nodes.hpp"

namespace troupe {

/// The nodes in other processes that a placement asks for, and the key that they hold.
class Workers {
 public:
  Workers(const ModelSpec& model, const Placement& placement);

  const std::vector<Member>& members() const { return members_; }
  const ClusterKey& key() const { return key_; }

 private:
  ClusterKey key_ = random_key();
  LocalNodes local_;
  std::vector<Member> members_;
};

}  // namespace troupe
