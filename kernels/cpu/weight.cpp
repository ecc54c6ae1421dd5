#include "kernels/cpu/weight.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/arithmetic.hpp"

namespace troupe::cpu {
namespace {

std::size_t step_count(const WeightShape& shape) {
  return ceil_div(shape.inputs, values_per_step(shape.type));
}

std::size_t cell_bytes(const WeightShape& shape) {
  return bytes_of(shape.type, values_per_step(shape.type));
}

/// One more cache line keeps panels that are read side by side out of each other's cache sets.
std::size_t panel_bytes(const WeightShape& shape, std::size_t panel_columns) {
  return step_count(shape) * cell_bytes(shape) * panel_columns + 64;
}

/// Writes rows as neighbouring columns of a panel, a cache line of each row at a time.
template <std::size_t CellBytes>
void transpose(const char* rows, std::size_t count, std::size_t row_bytes, char* columns,
               std::size_t step_bytes) {
  constexpr std::size_t line_steps = 64 / CellBytes;
  const std::size_t steps = row_bytes / CellBytes;
  const std::size_t lined_steps = steps / line_steps * line_steps;
  for (std::size_t first = 0; first < lined_steps; first += line_steps) {
    for (std::size_t row = 0; row < count; ++row) {
      const char* from = rows + row * row_bytes + first * CellBytes;
      char* to = columns + first * step_bytes + row * CellBytes;
#pragma GCC unroll 32
      for (std::size_t step = 0; step < line_steps; ++step) {
        std::memcpy(to + step * step_bytes, from + step * CellBytes, CellBytes);
      }
    }
  }
  for (std::size_t row = 0; row < count; ++row) {
    for (std::size_t step = lined_steps; step * CellBytes < row_bytes; ++step) {
      std::memcpy(columns + step * step_bytes + row * CellBytes,
                  rows + row * row_bytes + step * CellBytes,
                  std::min(CellBytes, row_bytes - step * CellBytes));
    }
  }
}

}  // namespace

CpuWeight::CpuWeight(WeightShape shape, std::size_t panel_columns, std::shared_ptr<Memory> arena,
                     std::size_t offset)
    : shape_(shape),
      panel_columns_(panel_columns),
      arena_(std::move(arena)),
      data_(arena_->data() + offset) {}

CpuWeight::~CpuWeight() {
  arena_->discard(data_ - arena_->data(), bytes_needed(shape_, panel_columns_));
}

std::size_t CpuWeight::bytes_needed(const WeightShape& shape, std::size_t panel_columns) {
  if (!shape.is_matrix) return bytes_of(DType::f32, round_up(shape.inputs, row_multiple));
  return round_up(ceil_div(shape.outputs, panel_columns) * panel_bytes(shape, panel_columns), 64);
}

void CpuWeight::write_rows(std::uint32_t first_row, std::string_view bytes) {
  if (!shape_.is_matrix) {
    for (std::size_t index = 0; index < shape_.inputs; ++index) {
      reinterpret_cast<float*>(data_)[index] =
          read_value(shape_.type, &bytes[bytes_of(shape_.type, index)]);
    }
    return;
  }
  const std::size_t row_bytes = shape_.row_bytes();
  const std::size_t end = first_row + bytes.size() / row_bytes;
  const auto write = cell_bytes(shape_) == 2 ? transpose<2> : transpose<4>;
  for (std::size_t row = first_row; row < end;) {
    const std::size_t count = std::min(end - row, panel_columns_ - row % panel_columns_);
    write(&bytes[(row - first_row) * row_bytes], count, row_bytes, row_start(row),
          cell_bytes(shape_) * panel_columns_);
    row += count;
  }
}

std::size_t CpuWeight::panel_count() const {
  return ceil_div(shape_.outputs, panel_columns_);
}

Panels CpuWeight::panels(std::size_t first, std::size_t count) const {
  return {shape_.type, row_start(first * panel_columns_), panel_bytes(shape_, panel_columns_),
          count, step_count(shape_)};
}

void CpuWeight::read_row(std::size_t row, float* output) const {
  const std::size_t per_step = values_per_step(shape_.type);
  const char* cell = row_start(row);
  for (std::size_t index = 0; index < shape_.inputs; cell += cell_bytes(shape_) * panel_columns_) {
    for (std::size_t part = 0; part < per_step && index < shape_.inputs; ++part, ++index) {
      output[index] = read_value(shape_.type, cell + bytes_of(shape_.type, part));
    }
  }
}

char* CpuWeight::row_start(std::size_t row) const {
  return data_ + row / panel_columns_ * panel_bytes(shape_, panel_columns_) +
         row % panel_columns_ * cell_bytes(shape_);
}

}  // namespace troupe::cpu
