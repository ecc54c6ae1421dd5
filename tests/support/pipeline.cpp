#include "tests/support/pipeline.hpp"

#include <algorithm>

#include "kernels/overloaded.hpp"

namespace troupe::test {

std::optional<StepResult> run_step(Executor& executor, Step& step) {
  std::optional<StepResult> result;
  executor.submit(step);
  while (!executor.is_idle()) {
    executor.advance([&](Departure departure) {
      std::visit(Overloaded{[&](Step& sent) { step = std::move(sent); },
                            [&](StepResult& sent) { result = std::move(sent); }},
                 departure);
    });
  }
  return result;
}

Pipeline::Pipeline(Device& device, const Model& model, std::vector<std::uint32_t> cuts,
                   std::uint32_t prefill_chunk, std::uint32_t kv_pages, bool always_runs_ahead)
    : batcher({.stages = static_cast<std::uint32_t>(cuts.size() + 1),
               .vocabulary = model.spec.vocabulary,
               .context = std::min(model.spec.context, kv_pages * page_tokens),
               .kv_pages = kv_pages,
               .runs_ahead = cuts.empty() && (always_runs_ahead || device.info().slots > 1),
               .pace = {.weights_s = max_step_rows},
               .policy = {
                   .prefill_chunk = prefill_chunk, .caches_prefixes = false, .looks_up = false}}) {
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
  const auto take = [&](StepResult result) {
    for (const Output& output : batcher.complete(std::move(result))) {
      std::vector<Prediction>& answer = answers[output.sequence];
      answer.insert(answer.end(), output.predictions.begin(), output.predictions.end());
    }
  };
  for (;;) {
    while (std::optional<Step> step = batcher.next_step()) {
      for (const SequenceStep& sequence : step->sequences) rows_run += sequence.tokens.size();
      executors_.front().submit(*std::move(step));
    }
    if (std::ranges::all_of(executors_, &Executor::is_idle)) return answers;
    for (std::size_t stage = 0; stage < executors_.size(); ++stage) {
      executors_[stage].advance([&](Departure departure) {
        if (auto* step = std::get_if<Step>(&departure))
          return executors_[stage + 1].submit(std::move(*step));
        take(std::get<StepResult>(std::move(departure)));
      });
    }
  }
}

}  // namespace troupe::test
