// Part of tiers.cpp: the micro-op of each weight format.
//
// One step of K takes `parts` multiply-adds per vector. It reads `column_bytes` of each column and
// `input_bytes` of each input row.

struct F32Format {
  static constexpr std::size_t parts = 1;
  static constexpr std::size_t column_bytes = 4;
  static constexpr std::size_t input_bytes = 4;
  static constexpr bool rounded_input = false;

  static HWY_INLINE Vector weights(const char* step, std::size_t /*part*/) {
    return hn::LoadU(floats, reinterpret_cast<const float*>(step));
  }
  static HWY_INLINE Vector input(const char* step, std::size_t part) {
    float value = 0;
    std::memcpy(&value, step + part * sizeof value, sizeof value);
    return hn::Set(floats, value);
  }
  static HWY_INLINE Vector multiply_add(Vector input, Vector weights, Vector sum) {
    return hn::MulAdd(input, weights, sum);
  }
};

struct F16Format : F32Format {
  static constexpr std::size_t column_bytes = 2;

  static HWY_INLINE Vector weights(const char* step, std::size_t /*part*/) {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    const Vector values =
        hn::PromoteTo(floats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(step)));
    if constexpr (has_f16_instructions) return values;
    // Highway's emulation reads infinity as 65,536, which alone overflows when scaled like this.
    return hn::Mul(hn::Mul(values, hn::Set(floats, 0x1p112F)), hn::Set(floats, 0x1p-112F));
  }
};

/// Widens each half of a BF16 pair to FP32, which is exact.
struct Bf16Widened : F32Format {
  static constexpr std::size_t parts = 2;
  static constexpr std::size_t input_bytes = 8;

  static HWY_INLINE Vector weights(const char* step, std::size_t part) {
    auto pairs = hn::LoadU(words, reinterpret_cast<const std::uint32_t*>(step));
    // Two shifts, because a mask would take the register that the last sum needs.
    if (part == 1) pairs = hn::ShiftRight<16>(pairs);
    return hn::BitCast(floats, hn::ShiftLeft<16>(pairs));
  }
};

#if HWY_TARGET == HWY_AVX3
/// Multiplies BF16 pairs by BF16 pairs, which travel in FP32 lanes.
struct Bf16Dot : F32Format {
  static constexpr bool rounded_input = true;

  static HWY_INLINE Vector multiply_add(Vector input, Vector weights, Vector sum) {
    // Assembly, because the intrinsic would need a Highway target that 1.0.3 does not have.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(input.raw), "v"(weights.raw));
    return sum;
  }
};
#endif
