#pragma once

#include <cstddef>
#include <cstdint>

namespace troupe {

/// How a tensor's values are stored. Only keys and values may be FP8.
enum class DType : std::uint8_t { f32, f16, bf16, fp8 };

/// How keys and values are stored: as precisely as the weights, or as FP8 (E4M3).
enum class KvType : std::uint8_t { native, fp8 };

constexpr std::size_t bytes_of(DType type, std::size_t values) {
  return values * (type == DType::f32 ? 4 : type == DType::fp8 ? 1 : 2);
}

/// Reads one stored value, which need not be aligned. The conversion is exact.
float read_value(DType type, const char* stored);

}  // namespace troupe
