#pragma once

#include <array>

#include "kernels/cpu/workspace.hpp"

namespace troupe::cpu {

/// Runs an OpList op by op.
class CpuStage final : public Stage {
 public:
  CpuStage(const Tier& tier, ThreadPool& pool, OpList list, Weights weights,
           std::uint32_t kv_pages);

  void write_residual(std::span<const char> rows) override;
  void read_residual(std::span<char> rows) override;
  void forward(const Batch& batch) override;
  std::span<const RowScores> score(std::uint32_t first, std::uint32_t count) override;

 private:
  std::size_t row_bytes(BufferId buffer) const;

  OpList list_;
  Workspace work_;
  std::array<RowScores, max_logit_rows> scores_{};
};

}  // namespace troupe::cpu
