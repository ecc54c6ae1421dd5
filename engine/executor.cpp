#include "engine/executor.hpp"

#include <algorithm>
#include <cmath>

#include "engine/request.hpp"
#include "kernels/arithmetic.hpp"
#include "kernels/error.hpp"

namespace troupe {

Executor::Executor(Device& device, const Program& program, Weights weights, std::uint32_t kv_pages)
    : stage_(device.bind(program.list, std::move(weights), kv_pages)),
      vocabulary_(program.vocabulary),
      kv_pages_(kv_pages),
      residual_row_bytes_(bytes_of(DType::f32, program.list.buffer_widths[residual_buffer])),
      takes_residual_(program.takes_residual) {
  if (program.list.head) sampler_.emplace(vocabulary_);
  tokens_.reserve(max_step_rows);
  segments_.reserve(max_step_rows);
  scored_rows_.reserve(max_step_rows);
}

std::optional<StepResult> Executor::run(Step& step) {
  const Batch batch = describe(step);
  const std::size_t residual_bytes = batch.tokens.size() * residual_row_bytes_;
  if (takes_residual_) {
    if (step.residual.size() != residual_bytes) {
      fail("a step has {} bytes of activations, not {}", step.residual.size(), residual_bytes);
    }
    stage_->write_residual(step.residual);
  }
  stage_->forward(batch);
  if (sampler_) return StepResult{step.plan, step.id, predict(step)};
  step.residual.resize(residual_bytes);
  stage_->read_residual(step.residual);
  return std::nullopt;
}

Batch Executor::describe(const Step& step) {
  if (step.sequences.empty()) fail("a step has no sequences");
  tokens_.clear();
  segments_.clear();
  scored_rows_.clear();
  for (const SequenceStep& sequence : step.sequences) {
    check(sequence);
    const auto first_row = static_cast<std::uint32_t>(tokens_.size());
    const auto rows = static_cast<std::uint32_t>(sequence.tokens.size());
    tokens_.insert(tokens_.end(), sequence.tokens.begin(), sequence.tokens.end());
    segments_.push_back({first_row, rows, sequence.first_position, sequence.pages});
    for (std::size_t row = rows - sequence.scored_rows(); row < rows; ++row) {
      scored_rows_.push_back(first_row + row);
    }
  }
  return {tokens_, segments_, scored_rows_};
}

void Executor::check(const SequenceStep& sequence) const {
  const std::size_t rows = sequence.tokens.size();
  if (rows == 0 || tokens_.size() + rows > max_step_rows) {
    fail("a step must have 1 to {} rows, and each of its sequences at least one", max_step_rows);
  }
  if (sequence.scored_rows() > rows || sequence.top_logprobs > max_top_logprobs) {
    fail("a step asks for more scores than it may");
  }
  if (sequence.pages.size() != ceil_div(sequence.first_position + rows, page_tokens) ||
      std::ranges::max(sequence.pages) >= kv_pages_) {
    fail("a step's KV pages do not match its positions or the pool of {} pages", kv_pages_);
  }
  for (const auto* tokens : {&sequence.tokens, &sequence.targets, &sequence.history}) {
    check_tokens(*tokens, vocabulary_);
  }
  troupe::check(sequence.sampling);
}

std::vector<Prediction> Executor::predict(const Step& step) {
  std::vector<Prediction> predictions;
  predictions.reserve(scored_rows_.size());
  std::span<const RowScores> ready;
  for (const SequenceStep& sequence : step.sequences) {
    for (std::size_t row = 0; row < sequence.scored_rows(); ++row, ready = ready.subspan(1)) {
      if (ready.empty()) {
        const std::size_t left = scored_rows_.size() - predictions.size();
        ready = stage_->score(predictions.size(), std::min<std::size_t>(left, max_logit_rows));
      }
      const RowScores& scores = ready.front();
      if (std::isnan(scores.log_sum)) {
        fail("the model's logits are not finite; the checkpoint is probably damaged");
      }
      const Token token = row < sequence.targets.size()
                              ? sequence.targets[row]
                              : sampler_->choose(scores, sequence.sampling, sequence.history,
                                                 sequence.first_position + sequence.tokens.size());
      predictions.push_back({{token, scores.log_probability(token)},
                             sampler_->likeliest(scores, sequence.top_logprobs)});
    }
  }
  return predictions;
}

}  // namespace troupe
