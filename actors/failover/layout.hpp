#pragma once

#include <map>
#include <set>

#include "engine/planner.hpp"

namespace troupe {

/// What the members that may be used have reported, by their places in the cluster.
using Offers = std::map<std::size_t, NodeReport>;

/// Two members, the lower first.
using MemberPair = std::pair<std::size_t, std::size_t>;

/// A plan, with the member and the report behind each of its shards.
struct Layout {
  std::vector<std::size_t> members;
  std::vector<NodeReport> nodes;
  Plan plan;
};

/// Uses every offer in order, for the whole workload, or throws the planner's error.
Layout lay_out_on_all(const ModelSpec& model, const Offers& offers, const Workload& workload);

/// Makes do: it reorders members so that no blocked pair are neighbours, holds fewer sequences, and
/// leaves members out. If nothing fits, it throws the planner's first error. It needs an offer.
Layout lay_out(const ModelSpec& model, const Offers& offers, const std::set<MemberPair>& blocked,
               const Workload& workload);

/// The stages of `next` that lack weights, and have room for them while `serving` goes on.
std::vector<std::size_t> stages_to_prefetch(const ModelSpec& model, const Layout& serving,
                                            const Layout& next);

}  // namespace troupe
