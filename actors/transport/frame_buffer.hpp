#pragma once

#include <cstddef>
#include <vector>

namespace troupe {

/// Gathers a frame of known size. Memory follows the bytes that have come, not those announced.
class FrameBuffer {
 public:
  explicit FrameBuffer(std::size_t size) : size_(size) {}

  /// Starts the next frame.
  void expect(std::size_t size) {
    constexpr std::size_t kept_bytes = 16 << 20;
    if (bytes_.capacity() > kept_bytes) bytes_ = std::vector<char>();
    bytes_.clear();
    size_ = size;
  }

  std::size_t missing_bytes() const { return size_ - bytes_.size(); }

  /// Takes at most what is missing. Returns the frame once it is whole, which may be `piece`.
  std::vector<char>* add(std::vector<char>& piece) {
    if (piece.size() == size_) return &piece;
    bytes_.insert(bytes_.end(), piece.begin(), piece.end());
    return missing_bytes() == 0 ? &bytes_ : nullptr;
  }

 private:
  std::vector<char> bytes_;
  std::size_t size_;
};

}  // namespace troupe
