#pragma once

// Finds where a running total, taken in the order of keys, reaches a goal, without sorting. Top-k,
// top-p and the draw are all this. Weights are integers, so the order of atomics cannot show.

#include "kernels/cuda/ops/common.cuh"

namespace troupe::cuda {

constexpr uint32_t select_bins = 1024;
constexpr uint32_t select_groups = 32;
/// The bits of a key below its first digit.
constexpr uint32_t first_digit_shift = 54;
constexpr uint32_t later_digit_bits = 9;

struct Weighted {
  uint64_t key;
  uint64_t weight;
};

/// A block's shared memory.
struct Selection {
  /// 64-bit sums in two words, because only 32-bit atomics are native to shared memory.
  uint32_t low_words[select_bins];
  uint32_t high_words[select_bins];
  uint64_t group_weights[select_groups];
  Weighted list[max_top_logprobs];
  /// It goes on counting when the list is full.
  uint32_t listed;
  /// The lowest key still in question, and how much of the goal is left from there on.
  Weighted rest;

  __device__ __forceinline__ uint64_t bin_weight(uint32_t bin) const {
    return uint64_t{high_words[bin]} << 32 | low_words[bin];
  }

  __device__ __forceinline__ void add_to_bin(uint32_t bin, uint64_t weight) {
    const auto low = static_cast<uint32_t>(weight);
    const bool carries = atomicAdd(&low_words[bin], low) + low < low;
    const uint32_t high = static_cast<uint32_t>(weight >> 32) + (carries ? 1 : 0);
    if (high != 0) atomicAdd(&high_words[bin], high);
  }

  __device__ __forceinline__ void add_to_list(Weighted entry) {
    const uint32_t index = atomicAdd(&listed, 1U);
    if (index < max_top_logprobs) list[index] = entry;
  }

  /// Calls `visit(entry, the weight of the entries with lower keys)` for the whole list.
  template <class Visit>
  __device__ __forceinline__ void rank_list(Visit visit) const {
    for (uint32_t index = threadIdx.x; index < listed; index += blockDim.x) {
      const Weighted entry = list[index];
      uint64_t before = 0;
      for (uint32_t other = 0; other < listed; ++other) {
        before += list[other].key < entry.key ? list[other].weight : 0;
      }
      visit(entry, before);
    }
  }

  /// Moves `rest` to the bin in which the goal is reached. At the first digit, it sets the goal.
  template <class Goal>
  __device__ __forceinline__ void narrow(uint32_t shift, Goal goal_of) {
    constexpr uint32_t group_bins = select_bins / select_groups;
    if (threadIdx.x < select_groups) {
      uint64_t weight = 0;
      // Each lane starts in another bank.
      for (uint32_t i = 0; i < group_bins; ++i) {
        weight += bin_weight(threadIdx.x * group_bins + (threadIdx.x + i) % group_bins);
      }
      group_weights[threadIdx.x] = weight;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      uint64_t left = rest.weight;
      if (shift == first_digit_shift) {
        uint64_t total = 0;
        for (const uint64_t weight : group_weights) total += weight;
        left = min(max(goal_of(total), uint64_t{1}), total);
      }
      uint32_t bin = 0;
      for (; left > group_weights[bin / group_bins]; bin += group_bins) {
        left -= group_weights[bin / group_bins];
      }
      for (; left > bin_weight(bin); ++bin) left -= bin_weight(bin);
      rest = {rest.key + (uint64_t{bin} << shift), left};
    }
    __syncthreads();
  }
};

/// The lowest key at which the weights so far reach `goal_of(all weights)`, kept within 1 and all.
/// `for_each(visit)` gives every entry to one thread. Keys are distinct, and some weight is not 0.
///
/// Each pass settles one digit. The second usually leaves so few entries that they can be ranked.
template <class ForEach, class Goal>
__device__ __forceinline__ uint64_t select_key(Selection& shared, ForEach for_each, Goal goal_of) {
  uint64_t span = ~uint64_t{0};
  if (threadIdx.x == 0) shared.rest = {};
#pragma unroll 1
  for (uint32_t shift = first_digit_shift;; shift -= later_digit_bits) {
    for (uint32_t bin = threadIdx.x; bin < select_bins; bin += blockDim.x) {
      shared.low_words[bin] = shared.high_words[bin] = 0;
    }
    if (threadIdx.x == 0) shared.listed = 0;
    __syncthreads();
    const Weighted rest = shared.rest;
    for_each([&](Weighted entry) {
      if (entry.key - rest.key > span) return;
      shared.add_to_bin(static_cast<uint32_t>((entry.key - rest.key) >> shift), entry.weight);
      if (shift != first_digit_shift) shared.add_to_list(entry);
    });
    __syncthreads();
    if (shift != first_digit_shift && shared.listed <= max_top_logprobs) {
      shared.rank_list([&](Weighted entry, uint64_t before) {
        if (before < rest.weight && rest.weight <= before + entry.weight)
          shared.rest.key = entry.key;
      });
      __syncthreads();
      const uint64_t key = shared.rest.key;
      __syncthreads();
      return key;
    }
    shared.narrow(shift, goal_of);
    span = (uint64_t{1} << shift) - 1;
  }
}

}  // namespace troupe::cuda
