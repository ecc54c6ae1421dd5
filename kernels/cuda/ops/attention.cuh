#pragma once

// What the kernels over the KV cache share.

#include "kernels/cost.hpp"
#include "kernels/cuda/ops/common.cuh"
#include "kernels/fp8.hpp"

namespace troupe::cuda {

/// The values from one key, or one value, to the next.
constexpr uint32_t kv_stride(const Heads& heads) {
  return parts_of(heads.size, kv_row_multiple) * kv_row_multiple;
}

/// A head's keys in a page. Its values follow as rows page_tokens and on.
__device__ __forceinline__ Rows head_page(const KvLayer& kv, uint32_t page, uint32_t head) {
  const uint32_t stride = kv_stride(kv.heads);
  const size_t before = (size_t{page} * kv.heads.kv_heads + head) * (2 * page_tokens * stride);
  return {static_cast<char*>(kv.data) + bytes_of(kv.type, before), kv.type, kv.heads.size, stride};
}

/// As load(), load_four() and store(), for the values that may also be FP8.
__device__ __forceinline__ float load_kv(const void* values, DType type, uint32_t index) {
  if (type != DType::fp8) return load(values, type, index);
  return from_fp8(static_cast<const std::uint8_t*>(values)[index]);
}

__device__ __forceinline__ Four<float> load_four_kv(const void* values, DType type,
                                                    uint32_t index) {
  if (type != DType::fp8) return load_four(values, type, index);
  const auto bytes = static_cast<const Four<std::uint8_t>*>(values)[index / 4];
  return {from_fp8(bytes.at[0]), from_fp8(bytes.at[1]), from_fp8(bytes.at[2]),
          from_fp8(bytes.at[3])};
}

__device__ __forceinline__ void store_kv(void* values, DType type, uint32_t index, float value) {
  if (type != DType::fp8) return store(values, type, index, value);
  static_cast<std::uint8_t*>(values)[index] = to_fp8(value);
}

/// The first position that a query sees.
__device__ __forceinline__ uint32_t window_start(uint32_t position, uint32_t window) {
  return window == 0 || position < window ? 0 : position + 1 - window;
}

/// The peak score of a query that has seen no key. It is finite, so that peaks can be subtracted.
constexpr float no_peak = -1e30F;

/// Tensor cores take 16-bit and FP8 heads up to this size. Larger ones would not fit in registers.
constexpr uint32_t max_tiled_head_size = 128;

Kernel plain_attention(const AttentionArgs& args, uint32_t multiprocessors);

}  // namespace troupe::cuda
