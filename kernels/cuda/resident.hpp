#pragma once

#include "kernels/cuda/blas.hpp"
#include "kernels/cuda/ops/launch.hpp"
#include "kernels/cuda/weights.hpp"

namespace troupe::cuda {

/// What the slots of a stage share: its ops, weights, KV pages and sampled tokens.
class Resident {
 public:
  Resident(Gpu& card, Blas& products, OpList ops, Weights weights, std::uint32_t pages);

  Gpu& gpu;
  const Blas& blas;
  const OpList list;
  const std::uint32_t kv_pages;
  /// One for each KV layer.
  const std::vector<const RotaryOp*> rotaries;

  const GpuWeight& weight(WeightId id) const { return static_cast<GpuWeight&>(*weights_[id]); }
  Vector vector(std::optional<WeightId> id) const;
  Norm norm(const std::optional<RmsNorm>& norm) const;
  KvLayer kv(std::uint32_t layer) const;
  const float* frequencies(const RotaryOp& op) const;
  Token* held_tokens() const { return reinterpret_cast<Token*>(held_tokens_.get()); }
  /// 0 without a head.
  std::uint32_t vocabulary() const;

  /// FP32, unless all that read the buffer would first round it to one other type.
  DType buffer_type(BufferId buffer) const { return buffer_types_[buffer]; }

  /// An op's projections as one product, if their matrices lie end to end.
  std::optional<Product> product_of(const MatmulOp& op) const;
  /// Whether that product is the op's whole result.
  static bool needs_no_epilogue(const MatmulOp& op);

 private:
  Weights weights_;
  std::vector<DType> buffer_types_;
  std::vector<Memory> kv_;
  /// By the buffer that a RotaryOp fills.
  std::vector<Memory> frequencies_;
  Memory held_tokens_;
};

}  // namespace troupe::cuda
