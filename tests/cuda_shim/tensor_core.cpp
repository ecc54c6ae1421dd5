// ldmatrix, mma and the 16-bit conversions, with the layouts of the PTX manual.

#include <bit>
#include <cmath>
#include <vector>

#include "tests/cuda_shim/block.hpp"

namespace troupe::shim {
namespace {

struct LoadOperands {
  std::span<std::uint32_t> to;
  const std::uint16_t* row;
};

template <bool transposed>
void load_for_warp(const Lanes& lanes) {
  const auto operands = [&](std::size_t lane) { return static_cast<LoadOperands*>(lanes[lane]); };
  for (std::size_t matrix = 0; matrix < operands(0)->to.size(); ++matrix) {
    const auto value = [&](std::size_t row, std::size_t column) -> std::uint32_t {
      if (transposed) std::swap(row, column);
      return operands(8 * matrix + row)->row[column];
    };
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      operands(lane)->to[matrix] = value(lane / 4, lane % 4 * 2) | value(lane / 4, lane % 4 * 2 + 1)
                                                                       << 16;
    }
  }
}

struct MmaOperands {
  float* c;
  const std::uint32_t* a;
  std::array<std::uint32_t, 2> b;
};

template <DType type>
void mma_for_warp(const Lanes& lanes) {
  static const std::vector<float> values = [] {
    std::vector<float> all(1 << 16);
    for (std::size_t bits = 0; bits < all.size(); ++bits) all[bits] = widen(type, bits);
    return all;
  }();
  const auto value = [](const std::uint32_t* registers, std::size_t index) {
    return values[registers[index / 2] >> (index % 2 * 16) & 0xFFFF];
  };
  float a[16][16];
  float b[16][8];
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    const auto& own = *static_cast<MmaOperands*>(lanes[lane]);
    for (std::size_t i = 0; i < 8; ++i) {
      a[lane / 4 + (i & 2) * 4][lane % 4 * 2 + (i & 1) + (i & 4) * 2] = value(own.a, i);
    }
    for (std::size_t i = 0; i < 4; ++i) {
      b[lane % 4 * 2 + (i & 1) + (i & 2) * 4][lane / 4] = value(own.b.data(), i);
    }
  }
  // Hardware rounds these sums in its own way, so its last bits differ from the shim's.
  float sums[16][8] = {};
  for (std::size_t row = 0; row < 16; ++row) {
    for (std::size_t k = 0; k < 16; ++k) {
      for (std::size_t column = 0; column < 8; ++column)
        sums[row][column] += a[row][k] * b[k][column];
    }
  }
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    float* c = static_cast<MmaOperands*>(lanes[lane])->c;
    for (std::size_t i = 0; i < 4; ++i)
      c[i] += sums[lane / 4 + (i & 2) * 4][lane % 4 * 2 + (i & 1)];
  }
}

std::uint32_t narrow(DType type, float value) {
  if (std::isnan(value)) return 0x7FFF;
  const auto round_off = [](std::uint32_t bits, int dropped) {
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
  };
  if (type == DType::bf16) return round_off(std::bit_cast<std::uint32_t>(value), 16);
  const std::uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::fabs(value);
  if (size < 0x1p-14F) return sign | std::lrint(size * 0x1p24F);
  return sign | std::min(round_off(std::bit_cast<std::uint32_t>(size * 0x1p-112F), 13), 0x7C00U);
}

}  // namespace

void load_matrices(std::span<std::uint32_t> to, std::uint32_t row, bool transposed) {
  LoadOperands operands{to, static_cast<const std::uint16_t*>(shared_chunk(row))};
  meet_warp(&operands, transposed ? load_for_warp<true> : load_for_warp<false>);
}

void mma(DType type, float* c, const std::uint32_t* a, std::array<std::uint32_t, 2> b) {
  MmaOperands operands{c, a, b};
  meet_warp(&operands, type == DType::bf16 ? mma_for_warp<DType::bf16> : mma_for_warp<DType::f16>);
}

std::uint32_t pack(DType type, float low, float high) {
  return narrow(type, low) | narrow(type, high) << 16;
}

float widen(DType type, std::uint16_t bits) {
  return read_value(type, reinterpret_cast<const char*>(&bits));
}

}  // namespace troupe::shim
