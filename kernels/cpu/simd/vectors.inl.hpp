// Part of tiers.cpp: the vector types and tile geometry of one instruction set.

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Vector = hn::Vec<Floats>;

inline constexpr Floats floats;
inline constexpr Words words;
inline constexpr std::size_t lanes = hn::MaxLanes(floats);

// A tile's sums, one row of weights and one input fill the 16 or 32 vector registers.

inline constexpr std::size_t panel_vectors =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
inline constexpr std::size_t panel_columns = panel_vectors * lanes;

inline constexpr std::size_t cache_line_bytes = 64;
inline constexpr bool has_f16_instructions =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON;

/// Calls body(tag, index) on whole vectors, then on the values left, one at a time.
template <class Body>
HWY_INLINE void for_each_vector(std::size_t count, const Body& body) {
  const std::size_t whole = count / lanes * lanes;
  for (std::size_t index = 0; index < whole; index += lanes) body(floats, index);
  for (std::size_t index = whole; index < count; ++index) body(hn::CappedTag<float, 1>(), index);
}

HWY_INLINE float lane_sum(Vector values) {
  return hn::GetLane(hn::SumOfLanes(floats, values));
}

HWY_INLINE float lane_max(Vector values) {
  return hn::GetLane(hn::MaxOfLanes(floats, values));
}

inline constexpr float exp_limit = 60;

/// exp(x) for |x| ≤ exp_limit. Within that range it needs half the instructions of Highway's Exp.
template <class Tag>
HWY_INLINE hn::Vec<Tag> bounded_exp(Tag tag, hn::Vec<Tag> x) {
  const hn::RebindToUnsigned<Tag> bits;
  const auto log2e = hn::Set(tag, std::numbers::log2e_v<float>);
  // Adding 1.5 · 2²³ leaves the nearest integer in the low bits.
  const auto rounder = hn::Set(tag, 0x1.8p23F);
  const auto whole = hn::MulAdd(x, log2e, rounder);
  const auto fraction = hn::MulAdd(x, log2e, hn::Sub(rounder, whole));
  // A least-squares fit of 2^fraction on [-½, ½], within 2e-7.
  auto power = hn::Set(tag, 0.0013218677F);
  TROUPE_UNROLL
  for (const float coefficient : {0.009671708F, 0.05550893F, 0.24022238F, 0.6931469F, 1.0F}) {
    power = hn::MulAdd(power, fraction, hn::Set(tag, coefficient));
  }
  return hn::BitCast(
      tag, hn::Add(hn::BitCast(bits, power), hn::ShiftLeft<23>(hn::BitCast(bits, whole))));
}

/// exp(x) for x ≤ 0. What is too small to count is 0, which keeps slow subnormals out of sums.
template <class Tag>
HWY_INLINE hn::Vec<Tag> exp_weight(Tag tag, hn::Vec<Tag> x) {
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(tag, -exp_limit)), bounded_exp(tag, x));
}
