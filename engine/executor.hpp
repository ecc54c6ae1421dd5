#pragma once

#include "engine/sampler.hpp"
#include "models/program.hpp"

namespace troupe {

/// Runs steps through one shard's Program on a device.
class Executor {
 public:
  Executor(Device& device, const Program& program, Weights weights, std::uint32_t kv_pages);

  /// The last shard returns the step's result. Any other leaves its residual in the step.
  std::optional<StepResult> run(Step& step);

 private:
  /// Checks everything in a step that a device will use as an index.
  Batch describe(const Step& step);
  void check(const SequenceStep& sequence) const;
  std::vector<Prediction> predict(const Step& step);

  std::unique_ptr<Stage> stage_;
  std::uint32_t vocabulary_;
  std::uint32_t kv_pages_;
  std::size_t residual_row_bytes_;
  bool takes_residual_;
  /// Only the last shard has one.
  std::optional<Sampler> sampler_;
  std::vector<Token> tokens_;
  std::vector<Segment> segments_;
  std::vector<std::uint32_t> scored_rows_;
};

}  // namespace troupe
