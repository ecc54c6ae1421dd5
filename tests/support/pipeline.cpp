#include "tests/support/pipeline.hpp"

namespace troupe::test {

Pipeline::Pipeline(Device& device, const Model& model, std::vector<std::uint32_t> cuts,
                   std::uint32_t prefill_chunk, std::uint32_t kv_pages)
    : batcher({.stages = static_cast<std::uint32_t>(cuts.size() + 1),
               .vocabulary = model.spec.vocabulary,
               .context = std::min(model.spec.context, kv_pages * page_tokens),
               .kv_pages = kv_pages,
               .prefill_chunk = prefill_chunk}) {
  cuts.push_back(whole_model(model.spec).end_block);
  std::uint32_t first = 0;
  for (const std::uint32_t end : cuts) {
    executors_.push_back(load_executor(device, model, {first, end}, kv_pages));
    first = end;
  }
}

Answers Pipeline::serve(const std::vector<Request>& requests) {
  for (const Request& request : requests) batcher.add(request);
  Answers answers;
  std::deque<Step> in_flight;
  for (;; in_flight.pop_front()) {
    while (std::optional<Step> step = batcher.next_step()) in_flight.push_back(*std::move(step));
    if (in_flight.empty()) return answers;
    for (const SequenceStep& sequence : in_flight.front().sequences)
      rows_run += sequence.tokens.size();
    std::optional<StepResult> result;
    for (Executor& executor : executors_) result = executor.run(in_flight.front());
    for (const Output& output : batcher.complete(result.value())) {
      std::vector<Prediction>& answer = answers[output.sequence];
      answer.insert(answer.end(), output.predictions.begin(), output.predictions.end());
    }
  }
}

}  // namespace troupe::test
