#pragma once

#include <cstdint>
#include <string>

namespace troupe {

constexpr std::uint32_t max_threads = 1024;

struct NodeOptions {
  std::string name;
  std::string device = "auto";
  /// 0 for every core.
  std::uint32_t threads = 0;
  std::uint64_t limit_bytes = UINT64_MAX;
  /// Whether links between GPUs, which have no authentication or encryption, may leave the machine.
  bool trusts_network = false;
  /// Where weights are kept between runs, and the most that may be there. Either empty or 0 for no
  /// cache.
  std::string cache_folder;
  std::uint64_t cache_bytes = 0;
};

}  // namespace troupe
