// Part of tiers.cpp: the vector types and tile geometry of one instruction set.

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Vector = hn::Vec<Floats>;

constexpr Floats floats;
constexpr Words words;
constexpr std::size_t lanes = hn::MaxLanes(floats);

// A tile's sums, one row of weights and one input fill the 16 or 32 vector registers.
constexpr std::size_t tile_rows = 6;
constexpr std::size_t panel_vectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr std::size_t panel_columns = panel_vectors * lanes;

constexpr std::size_t cache_line_bytes = 64;

/// Calls body(tag, index) on whole vectors, then on the values left, one at a time.
template <class Body>
HWY_INLINE void for_each_vector(std::size_t count, const Body& body) {
  std::size_t index = 0;
  for (; index + lanes <= count; index += lanes) body(floats, index);
  for (; index < count; ++index) body(hn::CappedTag<float, 1>(), index);
}

HWY_INLINE float lane_sum(Vector values) {
  return hn::GetLane(hn::SumOfLanes(floats, values));
}

HWY_INLINE float lane_max(Vector values) {
  return hn::GetLane(hn::MaxOfLanes(floats, values));
}

/// exp(x) for x ≤ 0. What is too small to count is 0, which keeps slow subnormals out of sums.
template <class Tag>
HWY_INLINE hn::Vec<Tag> exp_weight(Tag tag, hn::Vec<Tag> x) {
  const auto least = hn::Set(tag, -60.0F);
  return hn::IfThenZeroElse(hn::Lt(x, least), hn::Exp(tag, hn::Max(x, least)));
}
