#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

namespace troupe {

/// Hands out KV page numbers, lowest first, so that workers touch as little memory as they can.
class PagePool {
 public:
  explicit PagePool(std::uint32_t pages) : pages_(pages) {}

  std::uint32_t used() const { return untouched_ - static_cast<std::uint32_t>(returned_.size()); }
  std::uint32_t free() const { return pages_ - used(); }

  /// Grows or shrinks a page table. The pool must have the pages.
  void resize(std::vector<std::uint32_t>& table, std::size_t size) {
    for (; table.size() > size; table.pop_back()) returned_.push(table.back());
    for (; table.size() < size && !returned_.empty(); returned_.pop())
      table.push_back(returned_.top());
    while (table.size() < size) table.push_back(untouched_++);
  }

 private:
  std::uint32_t pages_;
  std::uint32_t untouched_ = 0;
  std::priority_queue<std::uint32_t, std::vector<std::uint32_t>, std::greater<>> returned_;
};

}  // namespace troupe
