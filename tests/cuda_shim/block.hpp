#pragma once

// What a thread of a running block can call.

#include <array>
#include <span>

#include "tests/cuda_shim/shim.hpp"

namespace troupe::shim {

/// What Kernel::function points at.
using Entry = void (*)(const void* argument);

inline thread_local constinit cuda::Grid threadIdx;
inline thread_local constinit cuda::Grid blockIdx;
inline thread_local constinit cuda::Grid blockDim;
inline thread_local constinit cuda::Grid gridDim;

/// Ends the launch with an Error.
void fault(const char* broken_rule);

inline void require(bool holds, const char* rule) {
  if (!holds) fault(rule);
}

/// A barrier, known by its source line. Returns whether any thread voted yes.
bool meet_block(int line, bool vote);

/// Each lane's operands.
using Lanes = std::array<void*, 32>;
using Instruction = void (*)(const Lanes& lanes);

/// Runs an instruction once all lanes of the warp have come to it.
void meet_warp(void* operands, Instruction instruction);

void await_previous_kernel();

/// It starts as NaNs.
char* shared_memory();
/// 16 bytes of shared memory, which must be aligned.
void* shared_chunk(std::uint32_t address);

/// The destination turns into NaNs at once, and gets its bytes only when they are awaited.
void copy_async(std::uint32_t shared, const void* global, std::uint32_t bytes);
void commit_copies();
void await_copies(std::uint32_t pending);

void load_matrices(std::span<std::uint32_t> to, std::uint32_t row, bool transposed);
void mma(DType type, float* c, const std::uint32_t* a, std::array<std::uint32_t, 2> b);
std::uint32_t pack(DType type, float low, float high);
float widen(DType type, std::uint16_t bits);

}  // namespace troupe::shim
