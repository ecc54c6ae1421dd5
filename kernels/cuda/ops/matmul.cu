// The 16-bit matmul, on tensor cores. One warp sums all of K for its columns, in order.

#include "kernels/cuda/ops/matmul.cuh"

namespace troupe::cuda {
namespace {

/// A block's share of a 16-bit matmul, and its ring of stages in shared memory. A stage holds
/// `depth` values of K: first for every column's weights, then for every row.
///
/// The block has a warp for each 16 columns, two warps that copy weights and two that copy rows.
/// Each thread waits only for its own copies, so weights arrive while the previous kernel runs.
template <uint32_t math_warps_, uint32_t rows_, uint32_t depth_, uint32_t stages_>
struct Tiling {
  static constexpr uint32_t math_warps = math_warps_;
  static constexpr uint32_t rows = rows_;
  static constexpr uint32_t depth = depth_;
  static constexpr uint32_t stages = stages_;

  static constexpr bool is_streaming = rows <= max_streaming_rows;
  static constexpr uint32_t columns = 16 * math_warps;
  static constexpr uint32_t copiers = 2 * warp_lanes;
  static constexpr uint32_t threads = math_warps * warp_lanes + 2 * copiers;
  static constexpr uint32_t row_chunks = depth / chunk_values;
  static constexpr uint32_t row_bytes = row_chunks * chunk_bytes;
  /// A copier takes one chunk of every so many lines.
  static constexpr uint32_t line_step = copiers / row_chunks;
  static constexpr uint32_t lines_per_copier = columns / line_step;

  static constexpr uint32_t stage_bytes(uint32_t most_rows) {
    return (columns + (most_rows < rows ? most_rows : rows)) * row_bytes;
  }
  static_assert(rows <= columns && stages * (columns + rows) * row_bytes <= max_shared_bytes);
};

// K cannot be split, so a narrow matrix has few blocks, and each must keep tens of kilobytes in
// flight. With one row, three such blocks fit an H100's multiprocessor, from any mix of kernels.
using EightRows = Tiling<1, 8, 256, 8>;
using SixteenRows = Tiling<1, max_streaming_rows, 256, 6>;
using ManyRows = Tiling<4, 64, 64, 3>;

/// One thread's part in filling the stages with weights, or with rows.
template <class T>
struct Copier {
  const char* lines[T::lines_per_copier];
  uint32_t first_line;
  uint32_t chunk;

  __device__ __forceinline__ void copy(uint32_t stage, uint32_t step, uint32_t width) const {
    const uint32_t column = step * T::depth + chunk * chunk_values;
    const auto copy_lines = [&](uint32_t bytes) {
#pragma unroll
      for (uint32_t i = 0; i < T::lines_per_copier; ++i) {
        if (lines[i] == nullptr) continue;
        ptx::copy_async(stage + chunk_offset<T::row_chunks>(first_line + i * T::line_step, chunk),
                        lines[i] + 2 * column, bytes);
      }
    };
    if (column + chunk_values <= width) {
      copy_lines(chunk_bytes);
    } else if (column < parts_of(width, 16) * 16) {
      copy_lines(bytes_within(width, column));
    }
    ptx::commit_copies();
  }
};

/// The whole warp must call this. Its lanes find one line each and tell each other.
template <class T>
__device__ __forceinline__ Copier<T> make_copier(const MatmulArgs& args, const Share& share,
                                                 bool of_weights) {
  static_assert(T::lines_per_copier <= T::row_chunks);
  const uint32_t index = threadIdx.x % T::copiers;
  const uint32_t own = index % T::lines_per_copier;
  const uint32_t line = index / T::row_chunks + own * T::line_step;
  const char* start = nullptr;
  if (of_weights) {
    const uint32_t pair = share.first_pair + line / 16 * 8 + line % 8;
    start = weights_of(args, column_of(args.epilogue, pair, line / 8 % 2));
  } else if (line < share.rows) {
    start = row_at(args.input, share.first_row + line);
  }
  Copier<T> copier{
      {}, index / T::row_chunks + (of_weights ? 0 : T::columns), index % T::row_chunks};
#pragma unroll
  for (uint32_t i = 0; i < T::lines_per_copier; ++i) {
    copier.lines[i] =
        reinterpret_cast<const char*>(exchange(reinterpret_cast<uint64_t>(start), own ^ i));
  }
  return copier;
}

/// Adds the first `depth` values of a stage to a warp's sums, 16 at a time and in order. Weights
/// are the A operand. Lines that no one copied reach only sums that no one stores.
template <DType type, class T>
__device__ __forceinline__ void multiply(float (&sums)[T::rows / 8][4], uint32_t stage,
                                         uint32_t rows, uint32_t depth) {
  const uint32_t lane = threadIdx.x % warp_lanes;
  const auto add = [&](uint32_t step) {
    const auto address = [&](uint32_t line, uint32_t chunk) {
      return stage + later_chunk(chunk_offset<T::row_chunks>(line, chunk), 2 * step);
    };
    uint32_t a[4];
    ptx::load_matrices(a, address(threadIdx.x / warp_lanes * 16 + lane % 16, lane / 16));
#pragma unroll
    for (uint32_t tile = 0; tile < T::rows / 8; ++tile) {
      uint32_t b[2];
      ptx::load_matrices(b, address(T::columns + min(8 * tile + lane % 8, rows - 1), lane / 8 % 2));
      ptx::mma<type>(sums[tile], a, b[0], b[1]);
    }
  };
  if (depth >= T::depth) {
#pragma unroll
    for (uint32_t step = 0; step < T::depth / 16; ++step) add(step);
  } else {
#pragma unroll 1
    for (uint32_t step = 0; 16 * step < depth; ++step) add(step);
  }
}

template <DType type, class T>
__global__ void __launch_bounds__(T::threads, 2)
    multiply_in_order(const __grid_constant__ MatmulArgs args) {
  ptx::release_next_kernel();
  const Share share = share_of(args.rows, T::rows, T::columns / 2);
  if (share.rows == 0) return ptx::await_previous_kernel();
  const uint32_t width = args.input.width;
  const uint32_t stage_bytes = T::stage_bytes(args.rows.most);
  const uint32_t ring = ptx::shared_start();
  const auto stage = [&](uint32_t step) { return ring + step % T::stages * stage_bytes; };
  const bool does_math = threadIdx.x < T::math_warps * warp_lanes;
  const uint32_t end_row = share.first_row + share.rows;
  const auto row_of = [&](uint32_t i) {
    return share.first_row + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
  };

  Copier<T> copier{};
  Pair pair{};
  // Few rows are bound by latency, so their bases are read early. Many have no registers for that.

  Two bases[T::rows / 4]{};
  if (does_math) {
    pair = pair_at(args.epilogue, share.first_pair + threadIdx.x / 4);
    ptx::await_previous_kernel();
#pragma unroll
    for (uint32_t i = 0; i < T::rows / 4; ++i) {
      if (T::is_streaming && row_of(i) < end_row)
        bases[i] = load_base(args.epilogue, pair, row_of(i));
    }
  } else {
    const bool of_weights = threadIdx.x < T::threads - T::copiers;
    copier = make_copier<T>(args, share, of_weights);
    if (!of_weights) ptx::await_previous_kernel();
#pragma unroll 1
    for (uint32_t step = 0; step + 1 < T::stages; ++step) copier.copy(stage(step), step, width);
  }

  float sums[T::rows / 8][4]{};
#pragma unroll 1
  for (uint32_t step = 0; step * T::depth < width; ++step) {
    if (!does_math) ptx::await_copies<T::stages - 2>();
    // Past this, the step's stage is full and the one before it is free.
    __syncthreads();
    if (does_math) {
      multiply<type, T>(sums, stage(step), share.rows, width - step * T::depth);
    } else {
      copier.copy(stage(step + T::stages - 1), step + T::stages - 1, width);
    }
  }

  if (!does_math) return;
#pragma unroll
  for (uint32_t i = 0; i < T::rows / 4; ++i) {
    if (row_of(i) >= end_row) continue;
    write_pair(args.epilogue, pair, row_of(i), {sums[i / 2][i % 2], sums[i / 2][i % 2 + 2]},
               T::is_streaming ? bases[i] : load_base(args.epilogue, pair, row_of(i)));
  }
}

template <class T>
Kernel in_order(const MatmulArgs& args) {
  const Grid grid = grid_of(args.rows, args.epilogue, T::rows, T::columns / 2);
  const size_t shared_bytes = T::stages * T::stage_bytes(args.rows.most);
  if (args.input.type == DType::bf16) {
    return make_kernel<multiply_in_order<DType::bf16, T>>("matmul", grid, T::threads, shared_bytes,
                                                          args);
  }
  return make_kernel<multiply_in_order<DType::f16, T>>("matmul", grid, T::threads, shared_bytes,
                                                       args);
}

}  // namespace

Kernel matmul(const MatmulArgs& args) {
  if (args.input.type == DType::f32) return float_matmul(args);
  if (args.rows.most <= EightRows::rows) return in_order<EightRows>(args);
  if (args.rows.most <= SixteenRows::rows) return in_order<SixteenRows>(args);
  return in_order<ManyRows>(args);
}

}  // namespace troupe::cuda
