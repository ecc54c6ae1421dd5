#include "kernels/cost.hpp"

#include <algorithm>

#include "kernels/arithmetic.hpp"

namespace troupe {
namespace {

void add_matmul(const OpList& list, const MatmulOp& op, StepShape step, Cost& cost) {
  const double rows = op.scored_rows_only ? step.scored_rows : step.rows;
  if (rows == 0) return;
  for (const Projection& projection : op.projections) {
    const WeightShape& matrix = list.weights[projection.matrix];
    cost.flops += 2 * rows * matrix.outputs * matrix.inputs;
    cost.weight_bytes_read += static_cast<double>(matrix.bytes());
  }
}

void add_attention(const OpList& list, const AttentionOp& op, StepShape step, Cost& cost) {
  const Heads& heads = list.kv_layers[op.kv_layer];
  std::uint32_t keys = 0;
  for (std::uint32_t row = 0; row < step.rows; ++row) {
    keys = std::min(step.first_position + row + 1, op.window == 0 ? UINT32_MAX : op.window);
    cost.flops += 4.0 * keys * heads.query_width();
  }
  cost.kv_bytes_read += 2.0 * keys * static_cast<double>(bytes_of(list.kv_type, heads.kv_width()));
}

}  // namespace

Cost cost_of(const OpList& list, StepShape step) {
  Cost cost;
  for (const Op& op : list.ops) {
    if (const auto* matmul = std::get_if<MatmulOp>(&op)) add_matmul(list, *matmul, step, cost);
    if (const auto* attend = std::get_if<AttentionOp>(&op))
      add_attention(list, *attend, step, cost);
  }
  if (list.head) add_matmul(list, *list.head, step, cost);
  return cost;
}

Footprint footprint_of(const OpList& list) {
  Footprint footprint;
  std::size_t widest_input = 0;
  for (const WeightShape& weight : list.weights) {
    footprint.weight_bytes += weight.bytes();
    widest_input = std::max<std::size_t>(widest_input, weight.inputs);
  }
  // A matmul first writes its input, normalised or rounded, to one more buffer.
  footprint.scratch_bytes = bytes_of(DType::f32, widest_input * max_step_rows);
  for (BufferId buffer = 0; buffer < list.buffer_widths.size(); ++buffer) {
    footprint.scratch_bytes +=
        bytes_of(DType::f32, list.buffer_widths[buffer]) * list.buffer_rows(buffer);
  }
  for (const Heads& heads : list.kv_layers) {
    footprint.page_bytes += 2 * head_page_bytes(list.kv_type, heads) * heads.kv_heads;
  }
  return footprint;
}

std::size_t head_page_bytes(DType kv_type, const Heads& heads) {
  return bytes_of(kv_type, round_up(heads.size, kv_row_multiple) * page_tokens);
}

}  // namespace troupe
