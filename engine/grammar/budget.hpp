#pragma once

#include <cstddef>

#include "kernels/error.hpp"

namespace troupe::grammar {

/// Bounds the time and memory of one compilation. A unit is a few bytes or tens of nanoseconds.
class Budget {
 public:
  /// The price of something that is allocated.
  static constexpr std::size_t allocation = 32;

  void spend(std::size_t units) {
    if (units > left_) fail("is too large or too complex to enforce; simplify it");
    left_ -= units;
  }

 private:
  std::size_t left_ = 20'000'000;
};

}  // namespace troupe::grammar
