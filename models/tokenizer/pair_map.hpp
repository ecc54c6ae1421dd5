#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace troupe::tokenizer {

/// Hashes two numbers to `bits` bits.
inline std::size_t hash_pair(std::uint32_t left, std::uint32_t right, int bits) {
  return ((std::uint64_t{left} << 32 | right) * 0x9E3779B97F4A7C15U) >> (64 - bits);
}

/// A flat hash table from two non-negative numbers to a small value. It never grows.
template <class Value>
class PairMap {
 public:
  explicit PairMap(std::size_t capacity)
      : bits_(static_cast<int>(std::bit_width(capacity + capacity / 2 + 1))),
        slots_(std::size_t{1} << bits_) {}

  /// The value of a pair. It is a default Value if none was set.
  const Value& get(int left, int right) const { return slots_[probe(left, right)].value; }

  void set(int left, int right, Value value) { slots_[probe(left, right)] = {left, right, value}; }

 private:
  struct Slot {
    int left = -1;
    int right = -1;
    Value value{};
  };

  std::size_t probe(int left, int right) const {
    for (std::size_t index = hash_pair(left, right, bits_);; ++index) {
      index &= slots_.size() - 1;
      const Slot& slot = slots_[index];
      if (slot.left < 0 || (slot.left == left && slot.right == right)) return index;
    }
  }

  int bits_;
  std::vector<Slot> slots_;
};

}  // namespace troupe::tokenizer
