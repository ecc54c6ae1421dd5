#pragma once

// What all matmul kernels share: how blocks divide the work, and the one epilogue. The columns of
// a matmul are its parts' outputs side by side.

#include "kernels/cuda/ops/common.cuh"

namespace troupe::cuda {

/// Two columns that one thread finishes: a gate and the column that it gates, or else two columns
/// 8 apart. Either way they are rows r and r + 8 of a tensor-core tile, which one lane holds.
struct Pair {
  /// They may lie past the last column.
  uint32_t columns[2];
  Two biases;
};

constexpr uint32_t column_count(const Epilogue& epilogue) {
  return epilogue.parts[0].outputs + epilogue.parts[1].outputs + epilogue.parts[2].outputs;
}

constexpr uint32_t pair_count(const Epilogue& epilogue) {
  return parts_of(column_count(epilogue), 16) * 8;
}

__device__ __forceinline__ uint32_t column_of(const Epilogue& epilogue, uint32_t pair,
                                              uint32_t half) {
  if (epilogue.combine != Combine::silu_gate) return pair / 8 * 16 + pair % 8 + 8 * half;
  const uint32_t gates = epilogue.parts[0].outputs;
  return pair < gates ? pair + half * gates : 2 * gates;
}

/// A column as one output of one part. Past the last column, the part is empty.
struct Place {
  Part part;
  uint32_t output;
};

__device__ __forceinline__ Place place_of(const Epilogue& epilogue, uint32_t column) {
  Place place{};
#pragma unroll
  for (uint32_t part = 0; part < 3; ++part) {
    // Once the column is found this wraps around, and no later part matches.
    if (column < epilogue.parts[part].outputs) place = {epilogue.parts[part], column};
    column -= epilogue.parts[part].outputs;
  }
  return place;
}

/// The weights of a column, or null past the last one.
__device__ __forceinline__ const char* weights_of(const MatmulArgs& args, uint32_t column) {
  const Place place = place_of(args.epilogue, column);
  const size_t stride = parts_of(args.input.width, stride_multiple) * stride_multiple;
  return static_cast<const char*>(place.part.matrix) +
         bytes_of(args.input.type, place.output * stride);
}

/// Adding this changes no bit of any value.
constexpr float nothing = -0.0F;

__device__ __forceinline__ Pair pair_at(const Epilogue& epilogue, uint32_t index) {
  Pair pair;
#pragma unroll
  for (uint32_t half = 0; half < 2; ++half) {
    pair.columns[half] = column_of(epilogue, index, half);
    const Place place = place_of(epilogue, pair.columns[half]);
    const Vector& bias = place.part.bias;
    pair.biases.at[half] =
        bias.data != nullptr ? load(bias.data, bias.type, place.output) : nothing;
  }
  return pair;
}

/// The pair's values in an FP32 row that has `width` columns.
__device__ __forceinline__ Two load_pair(const float* row, uint32_t width, const Pair& pair) {
  return {pair.columns[0] < width ? row[pair.columns[0]] : nothing,
          pair.columns[1] < width ? row[pair.columns[1]] : nothing};
}

/// What the sums will be added to. It is apart from write_pair() so that it can be read early.
__device__ __forceinline__ Two load_base(const Epilogue& epilogue, const Pair& pair, uint32_t row) {
  if (epilogue.combine != Combine::accumulate) return {nothing, nothing};
  return load_pair(floats_at(epilogue.output, row), column_count(epilogue), pair);
}

__device__ __forceinline__ void write_pair(const Epilogue& epilogue, const Pair& pair, uint32_t row,
                                           Two sums, Two base) {
  char* output = row_at(epilogue.output, row);
  float first = base.at[0] + (sums.at[0] + pair.biases.at[0]);
  const float second = base.at[1] + (sums.at[1] + pair.biases.at[1]);
  if (epilogue.combine == Combine::silu_gate) {
    first = __fdividef(first, 1 + ptx::exp2(-log2_e * first)) * second;
  } else if (pair.columns[1] < column_count(epilogue)) {
    store(output, epilogue.output.type, pair.columns[1], second);
  }
  if (pair.columns[0] < column_count(epilogue)) {
    store(output, epilogue.output.type, pair.columns[0], first);
  }
}

/// A block's rows and columns. Neighbouring blocks share weights, which so come from L2.
struct Share {
  uint32_t first_row;
  /// 0 if the step has too few rows for this block.
  uint32_t rows;
  uint32_t first_pair;
};

__device__ __forceinline__ Share share_of(const RowCount& count, uint32_t rows, uint32_t pairs) {
  const uint32_t row_blocks = parts_of(count.most, rows);
  const uint32_t first_row = blockIdx.x % row_blocks * rows;
  const uint32_t now = *count.now;
  return {first_row, first_row < now ? min(now - first_row, rows) : 0,
          blockIdx.x / row_blocks * pairs};
}

inline Grid grid_of(const RowCount& count, const Epilogue& epilogue, uint32_t rows,
                    uint32_t pairs) {
  return {parts_of(count.most, rows) * parts_of(pair_count(epilogue), pairs)};
}

Kernel float_matmul(const MatmulArgs& args);

}  // namespace troupe::cuda
