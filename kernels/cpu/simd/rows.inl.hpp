// Part of tiers.cpp: kernels that work on one row.

inline float inverse_rms(const float* values, std::size_t count, float epsilon) {
  Vector squares = hn::Zero(floats);
  std::size_t index = 0;
  for (; index + lanes <= count; index += lanes) {
    const Vector value = hn::LoadU(floats, values + index);
    squares = hn::MulAdd(value, value, squares);
  }
  float sum = lane_sum(squares);
  for (; index < count; ++index) sum += values[index] * values[index];
  return 1 / std::sqrt(sum / static_cast<float>(count) + epsilon);
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_normalised(Tag tag, const float* values, std::size_t index,
                                        const float* weight, float scale) {
  const auto value = hn::LoadU(tag, values + index);
  if (weight == nullptr) return value;
  return hn::Mul(hn::Mul(value, hn::Set(tag, scale)), hn::LoadU(tag, weight + index));
}

/// Rounds to nearest, ties to even. Highway's own conversion truncates.
HWY_INLINE void store_as_bf16(Vector values, char* output) {
  const hn::RebindToSigned<Floats> integers;
  const hn::Rebind<std::uint16_t, Floats> halves;
  const auto bits = hn::BitCast(words, values);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, hn::Set(words, 0x7FFF))));
  hn::StoreU(hn::DemoteTo(halves, hn::BitCast(integers, rounded)), halves,
             reinterpret_cast<std::uint16_t*>(output));
}

inline void prepare(const float* row, std::size_t width, NormValues norm, bool round,
                    char* output) {
  const float scale = norm.weight == nullptr ? 1 : inverse_rms(row, width, norm.epsilon);
  for (std::size_t index = 0; index < round_up(width, 2); index += lanes) {
    const Vector values = load_normalised(floats, row, index, norm.weight, scale);
    if (round) {
      store_as_bf16(values, output + bytes_of(DType::bf16, index));
    } else {
      hn::StoreU(values, floats, reinterpret_cast<float*>(output) + index);
    }
  }
}

inline void add(const float* addend, std::size_t count, float* sum) {
  for (std::size_t i = 0; i < count; i += lanes) {
    hn::StoreU(hn::Add(hn::LoadU(floats, sum + i), hn::LoadU(floats, addend + i)), floats, sum + i);
  }
}

inline void silu_gate(const float* gate, const float* up, std::size_t count, float* output) {
  const Vector limit = hn::Set(floats, exp_limit);
  for (std::size_t index = 0; index < count; index += lanes) {
    const Vector x = hn::LoadU(floats, gate + index);
    const Vector decay = bounded_exp(floats, hn::Clamp(hn::Neg(x), hn::Neg(limit), limit));
    const Vector silu = hn::Div(x, hn::Add(hn::Set(floats, 1.0F), decay));
    hn::StoreU(hn::Mul(silu, hn::LoadU(floats, up + index)), floats, output + index);
  }
}

inline void rotate(float* head, std::size_t size, NormValues norm, const float* rotary) {
  const std::size_t half = size / 2;
  const float scale = norm.weight == nullptr ? 1 : inverse_rms(head, size, norm.epsilon);
  for_each_vector(half, [&](auto tag, std::size_t index) HWY_ATTR {
    const auto low = load_normalised(tag, head, index, norm.weight, scale);
    const auto high = load_normalised(tag, head, half + index, norm.weight, scale);
    const auto cosine = hn::LoadU(tag, rotary + index);
    const auto sine = hn::LoadU(tag, rotary + half + index);
    hn::StoreU(hn::NegMulAdd(high, sine, hn::Mul(low, cosine)), tag, head + index);
    hn::StoreU(hn::MulAdd(low, sine, hn::Mul(high, cosine)), tag, head + half + index);
  });
}
