#pragma once

#include <cstddef>
#include <cstdint>

namespace troupe {

/// How a tensor's values are stored.
enum class DType : std::uint8_t { f32, f16, bf16 };

constexpr std::size_t bytes_of(DType type, std::size_t values) {
  return values * (type == DType::f32 ? 4 : 2);
}

/// Reads one stored value, which need not be aligned. The conversion is exact.
float read_value(DType type, const char* stored);

}  // namespace troupe
