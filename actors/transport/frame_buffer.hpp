#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace troupe {

/// Gathers a frame of known size. Memory follows the bytes that have come, not those announced.
class FrameBuffer {
 public:
  explicit FrameBuffer(std::size_t size) : size_(size) {
    // A chunk of weights fits, and so is never moved.
    constexpr std::size_t trusted_bytes = 1 << 20;
    bytes_.reserve(std::min(size, trusted_bytes));
  }

  std::size_t missing_bytes() const { return size_ - filled_bytes_; }

  /// Where the next bytes go, if no more than `most` are at hand.
  std::span<char> room(std::size_t most) {
    const std::size_t count = std::min(most, missing_bytes());
    bytes_.resize(std::max(bytes_.size(), filled_bytes_ + count));
    return {bytes_.data() + filled_bytes_, count};
  }

  void note_filled(std::size_t count) { filled_bytes_ += count; }

  /// Call it once, when nothing is missing.
  std::vector<char> take() { return std::move(bytes_); }

 private:
  std::vector<char> bytes_;
  std::size_t size_;
  std::size_t filled_bytes_ = 0;
};

}  // namespace troupe
