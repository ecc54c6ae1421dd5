#pragma once

// FP8 as E4M3: a sign, four bits of exponent with a bias of 7, and three of mantissa. It has no
// infinities. The host and the GPU share these conversions.

#include <bit>
#include <cstdint>

namespace troupe {

constexpr std::uint8_t fp8_nan = 0x7F;

/// Rounds to nearest, ties to even, and saturates at ±448. Every NaN becomes fp8_nan.
constexpr std::uint8_t to_fp8(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = bits >> 24 & 0x80;
  const std::uint32_t magnitude = bits & 0x7FFFFFFF;
  const auto size = std::bit_cast<float>(magnitude);
  if (magnitude > 0x7F800000) return fp8_nan;
  if (size >= 448) return sign | 0x7E;
  // Floats near 2¹⁴ lie 2⁻⁹ apart, as FP8's subnormals do, so the addition rounds.
  if (size < 0x1p-6F) return sign | (std::bit_cast<std::uint32_t>(size + 0x1p14F) & 0xF);
  return sign | (((magnitude + 0x7FFFF + (magnitude >> 20 & 1)) >> 20) - ((127 - 7) << 3));
}

/// Exact.
constexpr float from_fp8(std::uint8_t stored) {
  const std::uint32_t magnitude = stored & 0x7FU;
  if (magnitude == fp8_nan) return std::bit_cast<float>(0x7FC00000U);
  const float size = magnitude < 8 ? static_cast<float>(magnitude) * 0x1p-9F
                                   : std::bit_cast<float>((magnitude + ((127 - 7) << 3)) << 20);
  return stored == magnitude ? size : -size;
}

/// An FP8 value's sign, exponent and mantissa, put in the places of FP16's, give the value divided
/// by this. That holds for subnormals too, so widening needs no arithmetic.
constexpr float fp8_in_f16_scale = 256;

}  // namespace troupe
