#pragma once

#include <map>

#include "engine/batching/batcher.hpp"
#include "tests/support/tiny_model.hpp"

namespace troupe::test {

using Answers = std::map<SequenceId, std::vector<Prediction>>;

/// Runs one step to its end. The last shard returns its result, and any other leaves its residual.
std::optional<StepResult> run_step(Executor& executor, Step& step);

/// A batcher and the executors of a model's shards, with no actors between them.
class Pipeline {
 public:
  /// `cuts` are the first blocks of all shards but the first. Without any it runs ahead, as a
  /// coordinator would, if the device has the slots.
  Pipeline(Device& device, const Model& model, std::vector<std::uint32_t> cuts = {},
           std::uint32_t prefill_chunk = 0, std::uint32_t kv_pages = 64,
           bool always_runs_ahead = false);

  /// Serves requests together until all have ended.
  Answers serve(const std::vector<Request>& requests);

  Batcher batcher;
  std::size_t rows_run = 0;

 private:
  std::deque<Executor> executors_;
};

}  // namespace troupe::test
