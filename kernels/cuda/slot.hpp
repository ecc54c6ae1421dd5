#pragma once

#include <map>

#include "kernels/cuda/description.hpp"
#include "kernels/cuda/resident.hpp"

namespace troupe::cuda {

/// The buffers and graphs of one step in flight.
class Slot {
 public:
  explicit Slot(const Resident& resident);

  /// Records the graph of each bucket that a decode step can fall in.
  void capture_graphs(cudaStream_t stream);

  /// These enqueue the parts of a step, in this order.
  void upload(const Batch& batch, std::uint64_t step, cudaStream_t stream);
  void compute(cudaStream_t stream);
  void download(cudaStream_t stream);

  /// Once the download is done.
  void read(Outcome& outcome) const;

  /// The step's residual rows on the card, with their padding.
  std::span<float> residual() const;

 private:
  /// One pass through the ops, for buckets of rows and of scored rows.
  struct Pass;

  const RowTable& table() const { return *description_.table.host(); }
  Rows buffer(BufferId id) const;
  Graph record_graph(std::uint32_t bucket, cudaStream_t stream) const;

  const Resident& resident_;
  Description description_;
  Mirror<float> residual_;
  /// All but the residual.
  std::vector<Memory> buffers_;
  /// A matmul's input, normalised and rounded.
  Memory prepared_;
  /// The sums that wait for an epilogue, or the steered logits.
  Memory sums_;
  /// One for each KV layer. Those with the same heads share it.
  std::vector<std::shared_ptr<char>> attention_scratch_;
  Mirror<ScoreResult> results_;
  Mirror<ScoredToken> top_;
  /// By bucket. One that has gone out of date is null until a step needs it.
  std::map<std::uint32_t, Graph> graphs_;
};

}  // namespace troupe::cuda
