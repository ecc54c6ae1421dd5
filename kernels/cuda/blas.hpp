#pragma once

#include <compare>

#include "kernels/cuda/gpu.hpp"

namespace troupe::cuda {

/// Rows times a [outputs, inputs] matrix of their own type, into FP32 rows. All have the strides of
/// stride_of().
struct Product {
  DType type;
  std::uint32_t outputs;
  std::uint32_t inputs;
  /// Whether the sums are added to the output.
  bool accumulates;

  auto operator<=>(const Product&) const = default;
};

/// cuBLASLt, wherever it has been seen to give the bits of our own matmul kernel. NVIDIA promises
/// no order of summation, so nothing runs that was not checked on this card.
class Blas {
 public:
  explicit Blas(Gpu& gpu);
  ~Blas();

  /// Looks for an exact algorithm for each bucket up to `most_rows`, unless it has looked before.
  void prepare(const Product& product, const void* matrix, std::uint32_t most_rows);

  /// Does nothing and returns false if there is no exact algorithm for this bucket.
  bool multiply(const Product& product, std::uint32_t bucket, const void* matrix, const void* input,
                void* output, cudaStream_t stream) const;

 private:
  struct Parts;

  Gpu& gpu_;
  /// Made by the first product that could use it.
  std::unique_ptr<Parts> parts_;
};

}  // namespace troupe::cuda
