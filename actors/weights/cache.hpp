#pragma once

#include "actors/node_options.hpp"
#include "actors/runner.hpp"
#include "actors/weights/cache_folder.hpp"

namespace troupe {

/// The weight cache as actors use it. Each method queues its work on the disk's runner, where its
/// callback runs too. No fault of the disk is an error: it is a miss, or an entry that is not made.
class WeightCache {
 public:
  WeightCache(const NodeOptions& options, std::shared_ptr<Runner> runner);

  void survey(std::function<void(Inventory)> done) const;
  void restore(std::string digest, WeightShape shape, std::weak_ptr<Weight> weight,
               std::function<void(bool is_restored)> done) const;
  /// Reports for each draft whether it got room.
  void reserve(Drafts drafts, bool may_evict, std::function<void(std::vector<bool>)> done) const;
  /// `bytes` lie in `holder`.
  void append(std::shared_ptr<Draft> draft, std::string_view bytes,
              std::shared_ptr<const void> holder, std::function<void()> done = {}) const;
  /// The way to let go of a draft that may be unfinished.
  void discard(std::shared_ptr<Draft> draft) const;

  /// Whether so much waits to be written that more would take too much memory.
  bool is_behind() const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  /// No job may hold it, or its thread could come to wait for its own end.
  std::shared_ptr<Runner> runner_;
};

}  // namespace troupe
