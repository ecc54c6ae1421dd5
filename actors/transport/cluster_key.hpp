#pragma once

#include <array>

namespace troupe {

/// The secret that every process of a cluster holds.
struct ClusterKey {
  std::array<unsigned char, 32> bytes{};
};

}  // namespace troupe
