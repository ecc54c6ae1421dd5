#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/ops.hpp"
#include "kernels/token.hpp"

namespace troupe {

/// Consecutive positions of one sequence.
struct Segment {
  std::uint32_t first_row;
  std::uint32_t rows;
  std::uint32_t first_position;
  /// The sequence's KV pages, from position 0.
  std::span<const std::uint32_t> pages;
};

/// A ragged batch. Devices trust it: the executor has checked every index.
struct Batch {
  /// One per row.
  std::span<const Token> tokens;
  std::span<const Segment> segments;
  /// The rows whose logits are wanted.
  std::span<const std::uint32_t> scored_rows;
};

/// The logits of one scored row.
struct RowScores {
  std::span<const float> logits;
  /// The first token with the highest logit.
  Token best;
  /// log Σ exp(logit − highest logit). It is NaN if any logit is not finite.
  float log_sum;

  float log_probability(Token token) const { return (logits[token] - logits[best]) - log_sum; }
};

/// A tensor in a device's own layout.
class Weight {
 public:
  virtual ~Weight() = default;

  /// Stores whole rows, given as a checkpoint holds them. Rows may come in any order, and different
  /// weights may be written at once.
  virtual void write_rows(std::uint32_t first_row, std::string_view bytes) = 0;
};

using Weights = std::vector<std::shared_ptr<Weight>>;

/// An OpList bound to its weights, buffers and KV pages. Its calls allocate nothing.
class Stage {
 public:
  virtual ~Stage() = default;

  /// Fills the residual buffer's first rows from dense FP32 rows.
  virtual void write_residual(std::span<const char> rows) = 0;
  virtual void read_residual(std::span<char> rows) = 0;

  /// Runs every op but the head.
  virtual void forward(const Batch& batch) = 0;

  /// Runs the head on `count` scored rows of the last batch. The next call overwrites the result.
  virtual std::span<const RowScores> score(std::uint32_t first, std::uint32_t count) = 0;
};

struct DeviceInfo {
  /// As `--device` spells it.
  std::string name;
  /// The instruction set or the GPU model. Devices of one kind give the same bits.
  std::string kind;
  std::uint32_t threads = 0;
  /// Nominal, so that noise never moves a placement.
  double flops_per_s = 0;
  /// Nominal too: the arithmetic that it can do in the time that it reads one byte.
  double flops_per_byte = 0;
  std::uint64_t free_bytes = 0;
  /// Devices that draw on the same memory have the same pool.
  std::string memory_pool;
};

/// What the hardware can do at best, as measured.
struct DeviceLimits {
  double flops_per_s = 0;
  double read_bytes_per_s = 0;
};

/// A processor and its memory. One thread at a time may compute on it.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceInfo info() const = 0;

  /// Reserves weights together. Each frees its own memory.
  virtual Weights create_weights(std::span<const WeightShape> shapes) = 0;

  /// `weights` come from this device, in the order of list.weights.
  virtual std::unique_ptr<Stage> bind(OpList list, Weights weights, std::uint32_t kv_pages) = 0;

  /// Measures the limits for weights of a type, which takes about a second.
  virtual DeviceLimits measure_limits(DType type) = 0;
};

/// Opens the device that `--device` names. With 0 threads it uses every core.
std::unique_ptr<Device> open_device(std::string_view name, std::uint32_t threads);

}  // namespace troupe
