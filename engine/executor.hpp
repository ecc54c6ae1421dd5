#pragma once

#include <deque>
#include <functional>

#include "engine/step.hpp"
#include "kernels/device.hpp"
#include "kernels/error.hpp"
#include "models/program.hpp"

namespace troupe {

/// A fault of the model itself, which no other node would avoid.
class ModelError : public Error {
 public:
  using Error::Error;
};

/// What a shard sends on: the last a result, any other the step itself.
using Departure = std::variant<Step, StepResult>;

/// Runs steps through one shard's Program, as many at once as the device has slots.
class Executor {
 public:
  Executor(Device& device, const Program& program, Weights weights, std::uint32_t kv_pages);

  /// As on a Stage. Steps then travel without their residual.
  std::string offer_link();
  void accept_link(std::string_view id);
  bool is_linked() { return stage_->is_linked(); }

  /// Queues a step, after checking everything in it that a device will use as an index.
  void submit(Step step);

  /// Starts the next step if there is a slot for it, and finishes the oldest if it is done. Each
  /// step is sent once, in order. Call it until the executor is idle.
  void advance(const std::function<void(Departure)>& send);

  bool is_idle() const { return steps_.empty(); }

 private:
  void check(const SequenceStep& sequence) const;
  Batch describe(const Step& step);

  std::unique_ptr<Stage> stage_;
  std::size_t slots_;
  std::uint32_t vocabulary_;
  std::uint32_t kv_pages_;
  /// What a step must bring for each of its rows.
  std::size_t residual_row_bytes_;
  bool has_head_;
  bool is_whole_model_;
  bool links_to_next_ = false;
  /// The first `started_` are on the device.
  std::deque<Step> steps_;
  std::size_t started_ = 0;
  /// How many predictions of the latest step the next may name.
  std::size_t earlier_predictions_ = 0;
  std::vector<Token> tokens_;
  std::vector<Segment> segments_;
  std::vector<std::uint32_t> scored_rows_;
  std::vector<Question> questions_;
};

}  // namespace troupe
