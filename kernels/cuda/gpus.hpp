#pragma once

// All of CUDA that the rest of Troupe sees. A build without the toolkit has it too, with no GPUs.

#include "kernels/device.hpp"

namespace troupe::cuda {

struct Survey {
  /// The GPUs that can be used, fastest first.
  std::vector<int> ordinals;
  /// Why a GPU that is there cannot be used, or else why there is none.
  std::string problem;
  /// Whether this machine shows any sign of a GPU.
  bool has_gpu = false;
};

Survey survey();

/// `switches` is a comma-separated list, as in TROUPE_CUDA.
std::unique_ptr<Device> open_gpu(int ordinal, std::string_view switches, bool trusts_network);

}  // namespace troupe::cuda
