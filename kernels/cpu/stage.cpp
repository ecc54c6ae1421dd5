#include "kernels/cpu/stage.hpp"

#include <cstring>

#include "kernels/cpu/attention.hpp"
#include "kernels/cpu/matmul.hpp"
#include "kernels/overloaded.hpp"

namespace troupe::cpu {

CpuStage::CpuStage(const Tier& tier, ThreadPool& pool, OpList list, Weights weights,
                   std::uint32_t kv_pages)
    : list_(std::move(list)), work_(tier, pool, list_, std::move(weights), kv_pages) {}

void CpuStage::write_residual(std::span<const char> rows) {
  const std::size_t bytes = row_bytes(residual_buffer);
  for (std::size_t row = 0; row < rows.size() / bytes; ++row) {
    std::memcpy(work_.buffer(residual_buffer).row(row), &rows[row * bytes], bytes);
  }
}

void CpuStage::read_residual(std::span<char> rows) {
  const std::size_t bytes = row_bytes(residual_buffer);
  for (std::size_t row = 0; row < rows.size() / bytes; ++row) {
    std::memcpy(&rows[row * bytes], work_.buffer(residual_buffer).row(row), bytes);
  }
}

void CpuStage::forward(const Batch& batch) {
  const Overloaded run{
      [&](const EmbedOp& op) {
        work_.for_each_row(batch.tokens.size(), [&](std::size_t row) {
          work_.weight(op.table).read_row(batch.tokens[row], work_.buffer(op.output).row(row));
        });
      },
      [&](const RotaryOp& op) { run_rotary(work_, op, batch); },
      [&](const MatmulOp& op) {
        run_matmul(work_, op, 0,
                   op.scored_rows_only ? batch.scored_rows.size() : batch.tokens.size());
      },
      [&](const CacheWriteOp& op) { run_cache_write(work_, op, batch); },
      [&](const AttentionOp& op) { run_attention(work_, op, batch); },
      [&](const GatherOp& op) {
        work_.for_each_row(batch.scored_rows.size(), [&](std::size_t row) {
          std::memcpy(work_.buffer(op.output).row(row),
                      work_.buffer(op.input).row(batch.scored_rows[row]), row_bytes(op.input));
        });
      },
  };
  for (const Op& op : list_.ops) std::visit(run, op);
}

std::span<const RowScores> CpuStage::score(std::uint32_t first, std::uint32_t count) {
  const BufferId logits = list_.head->output;
  run_matmul(work_, *list_.head, first, count);
  work_.pool.run(count, [&](std::size_t row, std::size_t) {
    scores_[row] =
        work_.tier.summarise({work_.buffer(logits).row(row), list_.buffer_widths[logits]});
  });
  return {scores_.data(), count};
}

std::size_t CpuStage::row_bytes(BufferId buffer) const {
  return bytes_of(DType::f32, list_.buffer_widths[buffer]);
}

}  // namespace troupe::cpu
