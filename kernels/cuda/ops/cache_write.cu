// Rotary tables, and the step from a QKV row to rotated queries and cached keys and values.

#include <numbers>

#include "kernels/cuda/ops/attention.cuh"

namespace troupe::cuda {
namespace {

constexpr uint32_t rotary_threads = 64;
constexpr uint32_t heads_per_block = 4;

__global__ void __launch_bounds__(rotary_threads)
    write_rotary(const __grid_constant__ RotaryArgs args) {
  if (!begin_row(args.rows, blockIdx.x)) return;
  const auto position = static_cast<float>(args.positions[blockIdx.x]);
  const uint32_t half = args.output.width / 2;
  float* output = floats_at(args.output, blockIdx.x);
  for (uint32_t index = threadIdx.x; index < half; index += rotary_threads) {
    // The angle is rounded to FP32, as it was in training. sincos would need local memory.
    const double angle = position * args.frequencies[index];
    double sine;
    double cosine;
    sincospi(angle * std::numbers::inv_pi, &sine, &cosine);
    output[index] = static_cast<float>(cosine) * args.scale;
    output[half + index] = static_cast<float>(sine) * args.scale;
  }
}

/// A warp normalises and rotates a head. The output may be the head itself.
__device__ __forceinline__ void rotate(const float* head, uint32_t size, const Norm& norm,
                                       const float* rotary, void* output, DType type) {
  const uint32_t half = size / 2;
  const uint32_t lane = threadIdx.x % warp_lanes;
  const Vector& weight = norm.weight;
  float scale = 1;
  if (weight.data != nullptr) {
    float squares = 0;
    for (uint32_t index = lane; index < half; index += warp_lanes) {
      squares =
          fmaf(head[half + index], head[half + index], fmaf(head[index], head[index], squares));
    }
    scale = inverse_rms(reduce_lanes(squares, Add{}), size, norm.epsilon);
  }
  const auto normalised = [&](uint32_t index) {
    if (weight.data == nullptr) return head[index];
    return head[index] * scale * load(weight.data, weight.type, index);
  };
  for (uint32_t index = lane; index < half; index += warp_lanes) {
    const float low = normalised(index);
    const float high = normalised(half + index);
    const float cosine = rotary[index];
    const float sine = rotary[half + index];
    store(output, type, index, fmaf(-high, sine, low * cosine));
    store(output, type, half + index, fmaf(low, sine, high * cosine));
  }
}

/// A warp takes one head of one row: a query, a key or a value.
__global__ void __launch_bounds__(heads_per_block* warp_lanes)
    write_cache(const __grid_constant__ CacheWriteArgs args) {
  const Heads& heads = args.kv.heads;
  const uint32_t row = blockIdx.y;
  const uint32_t head = blockIdx.x * heads_per_block + threadIdx.x / warp_lanes;
  const uint32_t slot = row < *args.rows.now ? args.slots[row] : 0;
  if (!begin_row(args.rows, row) || head >= heads.query_heads + 2 * heads.kv_heads) return;

  float* values = floats_at(args.qkv, row) + head * heads.size;
  const float* rotary = floats_at(args.rotary, row);
  if (head < heads.query_heads) {
    return rotate(values, heads.size, args.query_norm, rotary, values, DType::f32);
  }
  const uint32_t kv_head = head - heads.query_heads;
  const Rows page = head_page(args.kv, slot / page_tokens, kv_head % heads.kv_heads);
  if (kv_head < heads.kv_heads) {
    return rotate(values, heads.size, args.key_norm, rotary, row_at(page, slot % page_tokens),
                  page.type);
  }
  for (uint32_t index = threadIdx.x % warp_lanes; index < heads.size; index += warp_lanes) {
    store(row_at(page, page_tokens + slot % page_tokens), page.type, index, values[index]);
  }
}

}  // namespace

Kernel rotary(const RotaryArgs& args) {
  return make_kernel<write_rotary>("rotary", {args.rows.most}, rotary_threads, 0, args);
}

Kernel cache_write(const CacheWriteArgs& args) {
  const Heads& heads = args.kv.heads;
  const Grid grid{parts_of(heads.query_heads + 2 * heads.kv_heads, heads_per_block),
                  args.rows.most};
  return make_kernel<write_cache>("cache write", grid, heads_per_block * warp_lanes, 0, args);
}

}  // namespace troupe::cuda
