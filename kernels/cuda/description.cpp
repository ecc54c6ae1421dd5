#include "kernels/cuda/description.hpp"

#include <algorithm>

#include "kernels/error.hpp"

namespace troupe::cuda {
namespace {

std::uint32_t held_place(std::uint64_t step, std::uint32_t prediction) {
  return step % 2 * max_step_rows + prediction;
}

Token on_card(Token token, std::uint64_t step) {
  const auto index = earlier_index(token);
  return index ? held_token(held_place(step - 1, *index)) : token;
}

/// Sequences that have pages of their own always fit.
template <class Item>
void append(std::span<const Item> items, const Mirror<Item>& list, std::uint32_t& size) {
  if (items.size() > list.size() - size) fail("a step holds more than the KV pool can");
  std::ranges::copy(items, list.host() + size);
  size += items.size();
}

}  // namespace

Description::Description(const Gpu& gpu, std::uint32_t kv_pages, std::uint32_t vocabulary)
    : table(gpu, 1),
      tasks(gpu, max_attention_tasks),
      pages(gpu, kv_pages),
      requests(gpu, max_step_rows),
      histories(gpu, vocabulary == 0 ? 0 : std::size_t{kv_pages} * page_tokens),
      vocabulary_(vocabulary) {
  planned_.reserve(max_attention_tasks);
}

void Description::upload(const Batch& batch, std::uint64_t step, cudaStream_t stream) {
  plan_attention(batch.segments, planned_);
  std::ranges::copy(planned_, tasks.host());

  RowTable& rows = *table.host();
  rows.rows = batch.tokens.size();
  rows.scored_rows = batch.scored_rows.size();
  rows.tasks = planned_.size();
  std::uint32_t left = rows.scored_rows;
  for (std::uint32_t& pass : rows.head_rows) left -= pass = std::min(left, head_pass_rows);
  std::ranges::copy(batch.scored_rows, rows.scored.begin());

  std::uint32_t page_count = 0;
  for (const Segment& segment : batch.segments) {
    append(segment.pages, pages, page_count);
    for (std::uint32_t offset = 0; offset < segment.rows; ++offset) {
      const std::uint32_t row = segment.first_row + offset;
      const std::uint32_t position = segment.first_position + offset;
      rows.tokens[row] = on_card(batch.tokens[row], step);
      rows.positions[row] = position;
      rows.kv_slots[row] =
          segment.pages[position / page_tokens] * page_tokens + position % page_tokens;
    }
  }
  table.upload(1, stream);
  tasks.upload(planned_.size(), stream);
  pages.upload(page_count, stream);
  if (vocabulary_ > 0) upload_questions(batch.questions, step, stream);
}

void Description::upload_questions(std::span<const Question> questions, std::uint64_t step,
                                   cudaStream_t stream) {
  std::uint32_t history_count = 0;
  top_count = 0;
  for (std::uint32_t index = 0; index < questions.size(); ++index) {
    const Question& question = questions[index];
    const std::uint32_t top_size = std::min(question.top_logprobs, vocabulary_);
    requests.host()[index] = {.target = question.target.value_or(ScoreRequest::sample),
                              .position = question.position,
                              .slot = held_place(step, index),
                              .first_history = history_count,
                              .history_size = static_cast<std::uint32_t>(question.history.size()),
                              .first_top = top_count,
                              .top_size = top_size,
                              .sampling = question.sampling};
    top_count += top_size;
    if (question.history.empty()) continue;
    append(question.history, histories, history_count);
    histories.host()[history_count - 1] = on_card(question.history.back(), step);
  }
  requests.upload(questions.size(), stream);
  histories.upload(history_count, stream);
}

}  // namespace troupe::cuda
