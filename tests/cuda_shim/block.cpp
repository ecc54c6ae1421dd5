// The scheduler. Each warp runs alone as far as the next barrier, and the order of warps and of
// lanes changes from block to block, so a missing barrier shows as a wrong result.

#include "tests/cuda_shim/block.hpp"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "kernels/error.hpp"

namespace troupe::shim {
namespace {

// Boost's fiber class would unwind the threads of a failed launch, which sanitizers cannot follow.
namespace context = boost::context::detail;

constexpr std::size_t warp_lanes = std::tuple_size_v<Lanes>;
constexpr std::size_t chunk_bytes = 16;
/// Not a power of 2, or the tops of all stacks would compete for the same cache lines.
constexpr std::size_t stack_bytes = (128 << 10) + 320;
constexpr std::size_t first_frames_bytes = 2048;
constexpr std::align_val_t shared_alignment{128};

/// Where a thread has stopped: at a warp's instruction, at a barrier, or else at its end.
struct Stop {
  Instruction instruction = nullptr;
  int barrier = 0;

  bool operator==(const Stop&) const = default;
};

struct Copy {
  void* to;
  const void* from;
  std::uint32_t bytes;
  std::uint32_t group;
};

struct Thread {
  std::unique_ptr<char[]> stack{new char[stack_bytes]};
  context::fcontext_t context = nullptr;
  Stop stop;
  void* operands = nullptr;
  std::vector<Copy> copies;
  std::uint32_t groups = 0;
};

struct Launch {
  Entry entry;
  const void* argument;
  std::span<Thread> threads;
  std::span<char> shared;
  context::fcontext_t scheduler = nullptr;
  const char* broken_rule = nullptr;
  bool votes = false;
  bool last_votes = false;
  bool has_waited = false;
};

thread_local constinit Launch* launch = nullptr;

Thread& this_thread() {
  return launch->threads[threadIdx.x];
}

void stop_at(Stop stop) {
  this_thread().stop = stop;
  launch->scheduler = context::jump_fcontext(launch->scheduler, nullptr).fctx;
}

void start_thread(context::transfer_t from) {
  launch->scheduler = from.fctx;
  launch->entry(launch->argument);
  require(this_thread().copies.empty(), "a thread may not end with copies in flight");
  stop_at({});
}

[[noreturn]] void abandon(const char* broken_rule) {
  for ([[maybe_unused]] Thread& thread : launch->threads) {
    ASAN_UNPOISON_MEMORY_REGION(thread.stack.get(), stack_bytes);
  }
  fail("in block ({}, {}) of a kernel: {}", blockIdx.x, blockIdx.y, broken_rule);
}

/// Runs a warp to its next barrier or its end.
Stop run_warp(std::size_t warp, bool backwards) {
  const std::span<Thread> threads = launch->threads.subspan(warp * warp_lanes, warp_lanes);
  for (;;) {
    Lanes lanes;
    for (std::size_t turn = 0; turn < warp_lanes; ++turn) {
      const std::size_t lane = backwards ? warp_lanes - 1 - turn : turn;
      threadIdx.x = warp * warp_lanes + lane;
      threads[lane].context = context::jump_fcontext(threads[lane].context, nullptr).fctx;
      if (launch->broken_rule != nullptr) abandon(launch->broken_rule);
      lanes[lane] = threads[lane].operands;
    }
    const Stop stop = threads.front().stop;
    for (const Thread& thread : threads) {
      if (thread.stop != stop) abandon("the lanes of a warp diverge at a barrier or an exchange");
    }
    if (stop.instruction == nullptr) return stop;
    stop.instruction(lanes);
  }
}

void run_block(bool backwards) {
  std::ranges::fill(launch->shared, '\xFF');
  for (Thread& thread : launch->threads) {
    char* top = thread.stack.get() + stack_bytes;
    // A thread's first frames never return, so they leave their red zones behind.
    ASAN_UNPOISON_MEMORY_REGION(top - first_frames_bytes, first_frames_bytes);
    thread.context = context::make_fcontext(top, stack_bytes, start_thread);
    thread.copies.clear();
    thread.groups = 0;
  }
  const std::size_t warps = launch->threads.size() / warp_lanes;
  Stop stop;
  do {
    stop = run_warp(backwards ? warps - 1 : 0, backwards);
    for (std::size_t turn = 1; turn < warps; ++turn) {
      if (run_warp(backwards ? warps - 1 - turn : turn, backwards) != stop) {
        abandon("warps diverge at a barrier");
      }
    }
    launch->last_votes = std::exchange(launch->votes, false);
  } while (stop.barrier != 0);
}

}  // namespace

void run(const void* function, cuda::Grid grid, std::uint32_t threads, std::uint32_t shared_bytes,
         const void* argument) {
  if (grid.x == 0 || grid.y == 0 || grid.y > 65535 || threads == 0 || threads > 1024 ||
      threads % warp_lanes != 0 || shared_bytes > cuda::max_shared_bytes) {
    fail("cannot launch {} × {} blocks of {} threads and {} shared bytes", grid.x, grid.y, threads,
         shared_bytes);
  }
  thread_local std::vector<Thread> pool;
  if (pool.size() < threads) pool.resize(threads);
  const auto release = [](char* bytes) { operator delete(bytes, shared_alignment); };
  const std::unique_ptr<char, decltype(release)> shared(
      static_cast<char*>(operator new(shared_bytes, shared_alignment)));

  Launch state{reinterpret_cast<Entry>(const_cast<void*>(function)),
               argument,
               std::span(pool).first(threads),
               {shared.get(), shared_bytes}};
  launch = &state;
  blockDim = {threads};
  gridDim = grid;
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) run_block(blockIdx.x % 2 != 0);
  }
  launch = nullptr;
  if (!state.has_waited) fail("no thread of a kernel waited for the previous kernel");
}

void fault(const char* broken_rule) {
  launch->broken_rule = broken_rule;
  stop_at({});
}

bool meet_block(int line, bool vote) {
  launch->votes |= vote;
  stop_at({.barrier = line});
  return launch->last_votes;
}

void meet_warp(void* operands, Instruction instruction) {
  this_thread().operands = operands;
  stop_at({.instruction = instruction});
}

void await_previous_kernel() {
  launch->has_waited = true;
}

char* shared_memory() {
  return launch->shared.data();
}

void* shared_chunk(std::uint32_t address) {
  require(address % chunk_bytes == 0 && address + chunk_bytes <= launch->shared.size(),
          "a chunk must be aligned and inside shared memory");
  return shared_memory() + address;
}

void copy_async(std::uint32_t shared, const void* global, std::uint32_t bytes) {
  void* chunk = shared_chunk(shared);
  require(reinterpret_cast<std::uintptr_t>(global) % chunk_bytes == 0 && bytes <= chunk_bytes,
          "a copy must take at most 16 bytes from an aligned address");
  std::memset(chunk, 0xFF, chunk_bytes);
  this_thread().copies.push_back({chunk, global, bytes, this_thread().groups});
}

void commit_copies() {
  ++this_thread().groups;
}

void await_copies(std::uint32_t pending) {
  Thread& thread = this_thread();
  std::erase_if(thread.copies, [&](const Copy& copy) {
    if (copy.group + pending >= thread.groups) return false;
    std::memset(copy.to, 0, chunk_bytes);
    std::memcpy(copy.to, copy.from, copy.bytes);
    return true;
  });
}

}  // namespace troupe::shim
