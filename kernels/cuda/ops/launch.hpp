#pragma once

// One function per kernel. Each returns what to launch and touches no device. All pointers are
// device memory, and whatever changes from step to step is behind one of them.

#include <span>
#include <vector>

#include "kernels/cuda/ops/kernel.hpp"
#include "kernels/device.hpp"
#include "kernels/sampling.hpp"

namespace troupe::cuda {

/// Stands for the token that a ScoreRequest left in `slot`, in a step's tokens or in a history.
constexpr Token held_token(std::uint32_t slot) {
  return -1 - static_cast<Token>(slot);
}

struct EmbedArgs {
  RowCount rows;
  const Token* tokens;
  const Token* held_tokens;
  Rows table;
  Rows output;
};
Kernel embed(const EmbedArgs& args);

struct Norm {
  Vector weight;
  float epsilon = 0;
};

/// Normalises FP32 rows, if the norm has a weight, and rounds them to the output's type.
struct PrepareArgs {
  RowCount rows;
  Rows input;
  Norm norm;
  Rows output;
};
Kernel prepare(const PrepareArgs& args);

/// Output row i is input row indices[i], in the output's type.
struct GatherArgs {
  RowCount rows;
  const std::uint32_t* indices;
  Rows input;
  Rows output;
};
Kernel gather(const GatherArgs& args);

/// One projection: [outputs, inputs] with a stride of round_up(inputs, stride_multiple).
struct Part {
  const void* matrix = nullptr;
  Vector bias;
  std::uint32_t outputs = 0;
};

/// What becomes of the FP32 sums of a matmul. An output that accumulates is FP32.
struct Epilogue {
  /// Unused parts have no outputs. The matrices need not be adjacent.
  std::array<Part, 3> parts;
  Combine combine;
  Rows output;
};

/// Multiplies rows by matrices of their own type. A row's bits do not depend on the other rows. In
/// the 16-bit types K is summed in order on tensor cores, as by cuBLASLt without a workspace.
struct MatmulArgs {
  RowCount rows;
  Rows input;
  Epilogue epilogue;
};
Kernel matmul(const MatmulArgs& args);

/// Up to this many rows, matmul() is built to run at the speed of memory.
constexpr std::uint32_t max_streaming_rows = 16;

/// The epilogue of matmul() alone, with the same bits. `sums` is FP32, all parts side by side.
struct FinishArgs {
  RowCount rows;
  Rows sums;
  Epilogue epilogue;
};
Kernel finish(const FinishArgs& args);

/// A RotaryOp. The output is FP32, twice as wide as there are frequencies.
struct RotaryArgs {
  RowCount rows;
  const std::uint32_t* positions;
  /// Each row's Segment::rotary_offset.
  const std::uint32_t* offsets;
  const float* frequencies;
  float scale;
  Rows output;
};
Kernel rotary(const RotaryArgs& args);

/// One layer's pages: [page][kv head][keys, values][page_tokens][round_up(size, kv_row_multiple)].
/// They need no initial contents.
struct KvLayer {
  void* data;
  DType type;
  Heads heads;
};

/// Makes a step's copies in one layer, in order. It stays outside graphs.
struct CopyPagesArgs {
  const PageCopy* copies;
  std::uint32_t count;
  const float* frequencies;
  KvLayer kv;
};
Kernel copy_pages(const CopyPagesArgs& args);

/// A CacheWriteOp on FP32 rows.
struct CacheWriteArgs {
  RowCount rows;
  /// For each row, its page · page_tokens + its position % page_tokens.
  const std::uint32_t* slots;
  Rows qkv;
  Rows rotary;
  Norm query_norm;
  Norm key_norm;
  KvLayer kv;
};
Kernel cache_write(const CacheWriteArgs& args);

/// Attention sums keys in splits of this many absolute positions, then merges the splits in order.
/// So the bits are the same whether one block walks all splits or each has its own.
constexpr std::uint32_t split_tokens = 4 * page_tokens;
/// How many pairs of a row and a split can wait to be merged.
constexpr std::uint32_t max_partials = 1024;
constexpr std::uint32_t max_attention_tasks = max_step_rows + max_partials;

/// Some rows of one sequence, against all their keys or against one split.
struct AttentionTask {
  static constexpr std::uint32_t all_splits = ~0U;
  static constexpr std::uint32_t max_rows = 64;

  std::uint32_t first_row;
  std::uint32_t rows;
  std::uint32_t first_position;
  /// Where the sequence's pages start in the step's page table.
  std::uint32_t first_page;
  std::uint32_t split;
  /// Where the partial results of these rows start, unless the task has all splits.
  std::uint32_t first_partial;
};

/// Replaces `tasks` with those of a step, for all layers. The step's page table must hold the
/// segments' pages end to end.
void plan_attention(std::span<const Segment> segments, std::vector<AttentionTask>& tasks);

/// The size of AttentionArgs::scratch.
std::size_t attention_scratch_bytes(const Heads& heads);

/// An AttentionOp, in prefill and decode alike. Queries are FP32.
struct AttentionArgs {
  RowCount rows;
  const std::uint32_t* task_count;
  const AttentionTask* tasks;
  const std::uint32_t* page_table;
  Rows qkv;
  KvLayer kv;
  float scale;
  std::uint32_t window;
  /// Zeroed once. Layers of one stream that have the same Heads may share it.
  void* scratch;
  Rows output;
};
Kernel attention(const AttentionArgs& args, std::uint32_t multiprocessors);

/// What to do with one row of logits.
struct ScoreRequest {
  static constexpr Token sample = -1;
  static constexpr std::uint32_t no_mask = ~0U;

  /// The token to score, or `sample` to choose one.
  Token target;
  /// The position of the token that is chosen.
  std::uint32_t position;
  /// Where in held_tokens a chosen token is left. No other request of the launch may name it.
  std::uint32_t slot;
  /// The sequence's part of `histories`, if it has a repetition penalty.
  std::uint32_t first_history;
  std::uint32_t history_size;
  /// Its part of `top`, which gets the likeliest tokens, best first. At most max_top_logprobs, and
  /// no more than the vocabulary.
  std::uint32_t first_top;
  std::uint32_t top_size;
  Sampling sampling;
  /// Its parts of `biases` and `masks`.
  std::uint32_t first_bias = 0;
  std::uint32_t bias_count = 0;
  std::uint32_t first_mask_byte = no_mask;
};

struct ScoredToken {
  Token token;
  float logprob;
};

struct ScoreResult {
  ScoredToken chosen;
  /// As in RowScores. If log_sum is NaN these tokens are merely in range, and `top` is not written.
  Token best;
  float log_sum;
};

/// Summarises FP32 logits, and scores or chooses a token. Requests and results are one per row.
struct ScoreArgs {
  RowCount rows;
  Rows logits;
  const ScoreRequest* requests;
  const Token* histories;
  const Bias* biases;
  const std::uint8_t* masks;
  Token* held_tokens;
  /// Scratch of the logits' size.
  float* steered;
  ScoreResult* results;
  ScoredToken* top;
};
Kernel score(const ScoreArgs& args);

}  // namespace troupe::cuda
