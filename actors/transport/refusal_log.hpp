#pragma once

#include <chrono>
#include <map>
#include <string>

namespace troupe {

/// Logs each reason at most once in a while, so that a flood neither fills the log nor hides a node
/// with the wrong key. For one thread.
class RefusalLog {
 public:
  /// The reason must be one of few, and so not quote the peer.
  void note(const std::string& peer, const std::string& reason);

 private:
  struct Entry {
    std::chrono::steady_clock::time_point quiet_until;
    std::uint64_t skipped = 0;
  };
  std::map<std::string, Entry> entries_;
};

}  // namespace troupe
