// Part of tiers.cpp: loops that do nothing but arithmetic, or nothing but reading.

template <class Format>
double saturate_as(std::size_t rounds) {
  constexpr std::size_t chains = tile_rows * panel_vectors;
  static volatile float opaque = 0;
  const Vector operand = hn::Set(floats, opaque);
  Vector sums[chains];
  TROUPE_UNROLL
  for (Vector& sum : sums) sum = hn::Set(floats, opaque);
  for (std::size_t round = 0; round < rounds; ++round) {
    TROUPE_UNROLL
    for (Vector& sum : sums) sum = Format::multiply_add(operand, operand, sum);
  }
  [[maybe_unused]] volatile float sink = 0;
  TROUPE_UNROLL
  for (const Vector& sum : sums) sink = lane_sum(sum);
  return static_cast<double>(rounds * chains * lanes * (Format::rounded_input ? 4 : 2));
}

template <class Bf16Format>
double saturate_arithmetic(DType type, std::size_t rounds) {
  return type == DType::bf16 ? saturate_as<Bf16Format>(rounds) : saturate_as<F32Format>(rounds);
}

inline float saturate_reads(const float* data, std::size_t count) {
  constexpr std::size_t streams = 4;
  const std::size_t length = count / streams;
  Vector sums[streams];
  TROUPE_UNROLL
  for (Vector& sum : sums) sum = hn::Zero(floats);
  for (std::size_t index = 0; index + lanes <= length; index += lanes) {
    TROUPE_UNROLL
    for (std::size_t stream = 0; stream < streams; ++stream) {
      sums[stream] = hn::Xor(sums[stream], hn::LoadU(floats, data + stream * length + index));
    }
  }
  return lane_sum(hn::Xor(hn::Xor(sums[0], sums[1]), hn::Xor(sums[2], sums[3])));
}
