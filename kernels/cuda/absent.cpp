// Takes the place of this folder in a build without CUDA.
#include "kernels/cuda/gpus.hpp"
#include "kernels/error.hpp"

namespace troupe::cuda {

Survey survey() {
  return {.problem = "this build has no CUDA; install the CUDA toolkit and build again"};
}

std::unique_ptr<Device> open_gpu(int /*ordinal*/, std::string_view /*switches*/,
                                 bool /*trusts_network*/) {
  throw Error(survey().problem);
}

}  // namespace troupe::cuda
