#pragma once

#include <map>
#include <set>

#include "actors/weights/cache_files.hpp"
#include "actors/weights/draft.hpp"

namespace troupe {

/// The digests of a cache's entries, by their size in bytes.
using Inventory = std::map<std::uint64_t, std::set<std::string>>;

using Drafts = std::vector<std::shared_ptr<Draft>>;

/// One node's use of a weight cache, for one owner. Other nodes may use the folder at the same
/// time. Its methods block, and are for one thread.
class CacheFolder {
 public:
  CacheFolder(const std::filesystem::path& folder, std::uint64_t limit_bytes);

  const std::filesystem::path& path() const { return folder_; }

  /// Lists the entries. If it can, it first clears away what dead writers left and what is past the
  /// limit.
  Inventory survey();

  /// Reads an entry into a weight. If it is missing or damaged, the result is false and the weight
  /// holds anything. A damaged entry is removed.
  bool restore(const std::string& digest, const WeightShape& shape,
               const std::weak_ptr<Weight>& weight);

  /// Opens those drafts for which there is room. To make room it may remove the least recently used
  /// entries, but none that was used since this object was made: a shard that is larger than the
  /// cache would otherwise push out its own start. Throws if the folder cannot be written.
  void reserve(const Drafts& drafts, bool may_evict);

 private:
  struct Room;
  class Turn;

  void join();
  Room measure_room(bool may_evict) const;

  std::filesystem::path folder_;
  std::uint64_t limit_bytes_;
  WallTime start_ = std::chrono::system_clock::now();
  /// A lock on this byte of the lock file shows that its partial files are alive.
  std::uint64_t writer_;
  std::uint64_t drafts_opened_ = 0;
  Descriptor lock_file_;
};

}  // namespace troupe
