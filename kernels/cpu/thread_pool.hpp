#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace troupe::cpu {

/// Runs short parallel loops. Helpers spin between the loops of a step and sleep between requests.
class ThreadPool {
 public:
  /// The calling thread counts as one of `threads`.
  explicit ThreadPool(std::size_t threads);
  ~ThreadPool() { stop(); }

  std::size_t threads() const { return helpers_.size() + 1; }

  /// Calls body(task, thread) for each task below `tasks`, and returns when all have finished.
  template <class Body>
  void run(std::size_t tasks, const Body& body) {
    run(tasks, &body, [](const void* erased, std::size_t task, std::size_t thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void* body, std::size_t task, std::size_t thread);

  void run(std::size_t tasks, const void* body, Call call);
  void stop();
  void take_tasks(std::size_t thread);
  void help(std::size_t thread);

  // A thread reads the loop only after it has claimed a task, so a late one is never waited for.
  alignas(64) std::atomic<std::size_t> unclaimed_ = 0;
  std::atomic<std::size_t> unfinished_ = 0;
  std::size_t tasks_ = 0;
  const void* body_ = nullptr;
  Call call_ = nullptr;

  alignas(64) std::atomic<int> sleepers_ = 0;
  bool stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::jthread> helpers_;
};

}  // namespace troupe::cpu
