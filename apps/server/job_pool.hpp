#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "actors/blocking_queue.hpp"

namespace troupe {

/// Threads that run jobs in order of arrival. Its destructor waits for every job.
class JobPool {
 public:
  explicit JobPool(std::size_t threads) {
    for (std::size_t each = 0; each < threads; ++each) {
      threads_.emplace_back([this] {
        while (const std::function<void()> job = jobs_.pop()) job();
      });
    }
  }

  ~JobPool() {
    for (std::size_t each = 0; each < threads_.size(); ++each) jobs_.push(nullptr);
  }

  void add(std::function<void()> job) { jobs_.push(std::move(job)); }

 private:
  BlockingQueue<std::function<void()>> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace troupe
