#pragma once

#include "kernels/cpu/memory.hpp"
#include "kernels/cpu/tier.hpp"

namespace troupe::cpu {

/// A matrix in panels of its stored type, or a vector widened to FP32.
class CpuWeight final : public Weight {
 public:
  CpuWeight(WeightShape shape, std::size_t panel_columns, std::shared_ptr<Memory> arena,
            std::size_t offset);
  ~CpuWeight() override;

  static std::size_t bytes_needed(const WeightShape& shape, std::size_t panel_columns);

  void write_rows(std::uint32_t first_row, std::string_view bytes) override;

  const WeightShape& shape() const { return shape_; }
  const float* vector() const { return reinterpret_cast<const float*>(data_); }
  std::size_t panel_count() const;
  Panels panels(std::size_t first, std::size_t count) const;
  void read_row(std::size_t row, float* output) const;

 private:
  /// Where a row's first step lies.
  char* row_start(std::size_t row) const;

  WeightShape shape_;
  std::size_t panel_columns_;
  std::shared_ptr<Memory> arena_;
  char* data_;
};

}  // namespace troupe::cpu
