#include "kernels/cpu/thread_pool.hpp"

#include <hwy/cache_control.h>

#include <chrono>

#include "kernels/error.hpp"

namespace troupe::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto spin_before_sleep = std::chrono::microseconds(300);

/// Spins briefly, then offers the core to any other thread that needs it.
template <class Condition>
bool spin_until(Condition met) {
  for (int spin = 0; spin < 128; ++spin) {
    if (met()) return true;
    hwy::Pause();
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(std::size_t threads) {
  try {
    for (std::size_t thread = 1; thread < threads; ++thread) {
      helpers_.emplace_back([this, thread] { help(thread); });
    }
  } catch (const std::exception& error) {
    stop();
    fail("cannot start {} threads ({}); lower --threads, or raise the limit on processes or memory",
         threads, error.what());
  }
}

void ThreadPool::stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  wake_.notify_all();
}

void ThreadPool::run(std::size_t tasks, const void* body, Call call) {
  if (tasks == 1) return call(body, 0, 0);
  tasks_ = tasks;
  body_ = body;
  call_ = call;
  unfinished_ = tasks;
  unclaimed_ = tasks;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  take_tasks(0);
  while (!spin_until([this] { return unfinished_ == 0; })) {
  }
}

void ThreadPool::take_tasks(std::size_t thread) {
  for (std::size_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    call_(body_, tasks_ - left, thread);
    --unfinished_;
    left = unclaimed_;
  }
}

void ThreadPool::help(std::size_t thread) {
  const auto has_work = [this] { return unclaimed_ > 0; };
  for (;;) {
    const auto deadline = Clock::now() + spin_before_sleep;
    while (!spin_until(has_work)) {
      if (Clock::now() < deadline) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, [&] { return stopping_ || has_work(); });
      --sleepers_;
      if (stopping_) return;
      break;
    }
    take_tasks(thread);
  }
}

}  // namespace troupe::cpu
