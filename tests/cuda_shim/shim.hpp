#pragma once

#include "kernels/cuda/ops/kernel.hpp"

/// Runs the CUDA kernels' own source on the host, with a fiber for each thread of a block.
namespace troupe::shim {

/// Runs a kernel to its end. Device memory is host memory. Throws an Error if the kernel breaks a
/// rule of CUDA that the shim knows, such as that all threads reach the same barrier.
void run(const void* function, cuda::Grid grid, std::uint32_t threads, std::uint32_t shared_bytes,
         const void* argument);

inline void run(const cuda::Kernel& kernel) {
  run(kernel.function, kernel.grid, kernel.threads, kernel.shared_bytes, kernel.argument.data());
}

}  // namespace troupe::shim
