// Kernels that give each row a block: embedding, gathering and normalising.

#include "kernels/cuda/ops/common.cuh"

namespace troupe::cuda {
namespace {

__device__ __forceinline__ void copy_row(const Rows& input, uint32_t from, const Rows& output) {
  for (uint32_t index = 4 * threadIdx.x; index < output.width; index += 4 * blockDim.x) {
    store_four(row_at(output, blockIdx.x), output.type, index,
               load_four(row_at(input, from), input.type, index));
  }
}

__global__ void __launch_bounds__(max_block_threads)
    embed_rows(const __grid_constant__ EmbedArgs args) {
  if (!begin_row(args.rows, blockIdx.x)) return;
  copy_row(args.table, resolve(args.tokens[blockIdx.x], args.held_tokens), args.output);
}

__global__ void __launch_bounds__(max_block_threads)
    gather_rows(const __grid_constant__ GatherArgs args) {
  if (!begin_row(args.rows, blockIdx.x)) return;
  copy_row(args.input, args.indices[blockIdx.x], args.output);
}

__global__ void __launch_bounds__(max_block_threads)
    prepare_rows(const __grid_constant__ PrepareArgs args) {
  const Vector& weight = args.norm.weight;
  const uint32_t width = args.input.width;
  const uint32_t first = 4 * threadIdx.x;
  // Up to a width of 4,096 these are all of a thread's weights, and they arrive during the wait.
  Four<float> first_weights{};
  if (weight.data != nullptr && first < width) {
    first_weights = load_four(weight.data, weight.type, first);
  }
  if (!begin_row(args.rows, blockIdx.x)) return;
  if (weight.data == nullptr) return copy_row(args.input, blockIdx.x, args.output);

  const float* row = floats_at(args.input, blockIdx.x);
  float squares = 0;
  for (uint32_t index = first; index < width; index += 4 * blockDim.x) {
    const Four<float> values = load_within(row, width, index);
#pragma unroll
    for (const float value : values.at) squares = fmaf(value, value, squares);
  }
  const float scale =
      inverse_rms(reduce_block(squares, Add{}, ptx::shared_memory()), width, args.norm.epsilon);
  for (uint32_t index = first; index < width; index += 4 * blockDim.x) {
    Four<float> values = load_four(row, DType::f32, index);
    Four<float> weights = first_weights;
    if (index != first) weights = load_four(weight.data, weight.type, index);
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) values.at[i] = values.at[i] * scale * weights.at[i];
    store_four(row_at(args.output, blockIdx.x), args.output.type, index, values);
  }
}

}  // namespace

Kernel embed(const EmbedArgs& args) {
  return make_kernel<embed_rows>("embed", {args.rows.most}, threads_for_row(args.output.width), 0,
                                 args);
}

Kernel gather(const GatherArgs& args) {
  return make_kernel<gather_rows>("gather", {args.rows.most}, threads_for_row(args.output.width), 0,
                                  args);
}

Kernel prepare(const PrepareArgs& args) {
  return make_kernel<prepare_rows>("prepare", {args.rows.most}, threads_for_row(args.input.width),
                                   warp_lanes * sizeof(float), args);
}

}  // namespace troupe::cuda
