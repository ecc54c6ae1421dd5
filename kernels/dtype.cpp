#include "kernels/dtype.hpp"

#include <bit>
#include <cstring>

#include "kernels/fp8.hpp"

namespace troupe {
namespace {

float widen_half(std::uint32_t half) {
  const std::uint32_t sign = (half & 0x8000U) << 16;
  const std::uint32_t magnitude = (half & 0x7FFFU) << 13;
  const bool finite = (half & 0x7C00U) != 0x7C00U;
  // Scaling moves the exponent to the wider bias, and normalises subnormal values.
  return finite ? std::bit_cast<float>(sign | magnitude) * 0x1p112F
                : std::bit_cast<float>(sign | magnitude | 0x7F800000U);
}

}  // namespace

float read_value(DType type, const char* stored) {
  if (type == DType::fp8) return from_fp8(*stored);
  if (type == DType::f32) {
    float value = 0;
    std::memcpy(&value, stored, sizeof value);
    return value;
  }
  std::uint16_t bits = 0;
  std::memcpy(&bits, stored, sizeof bits);
  return type == DType::f16 ? widen_half(bits) : std::bit_cast<float>(std::uint32_t{bits} << 16);
}

}  // namespace troupe
