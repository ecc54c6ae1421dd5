#include "models/reshard/copying.hpp"

#include <atomic>
#include <future>
#include <numeric>

#include "models/torch/zip.hpp"

namespace troupe {
namespace {

/// What is gathered stays in cache until it has been written.
constexpr std::uint64_t piece_bytes = 512 << 10;
/// The disk works this far ahead of the copy, and behind it.
constexpr std::uint64_t stretch_bytes = 32 << 20;
/// More would only queue at the disk.
constexpr unsigned max_threads = 4;
constexpr std::chrono::milliseconds report_interval{50};

class Copier {
 public:
  Copier(const std::vector<Transfer>& transfers, std::vector<ShardFile>& shards)
      : transfers_(transfers), shards_(shards), order_(transfers.size()) {
    // The largest first, so that the threads end together.
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::greater{},
                             [&](std::size_t index) { return transfers[index].source->bytes(); });
  }

  void work() {
    std::string scratch;
    try {
      for (std::size_t next = next_++; next < order_.size(); next = next_++)
        copy(order_[next], scratch);
    } catch (...) {
      is_stopped = true;
      throw;
    }
  }

  std::atomic<bool> is_stopped = false;
  std::atomic<std::uint64_t> done_bytes = 0;

 private:
  void copy(std::size_t index, std::string& scratch) {
    const JoinedTensor& source = *transfers_[index].source;
    if (source.bytes() == 0) return;
    const std::uint64_t row_bytes = source.row_bytes();
    const std::uint64_t step = std::max<std::uint64_t>(1, stretch_bytes / row_bytes);
    source.read_ahead({0, step * row_bytes});
    for (std::uint64_t row = 0; row < source.rows().end && !is_stopped; row += step) {
      const Range rows = overlap(source.rows(), {row, row + step});
      source.read_ahead({rows.end * row_bytes, (rows.end + step) * row_bytes});
      for (std::size_t shard = 0; shard < shards_.size(); ++shard)
        copy_rows(index, shard, rows, scratch);
      source.release({rows.begin * row_bytes, rows.end * row_bytes});
      done_bytes += rows.size() * row_bytes;
    }
  }

  void copy_rows(std::size_t index, std::size_t shard, Range stretch, std::string& scratch) {
    const auto& [name, source, slicing, order] = transfers_[index];
    ShardFile& target = shards_[shard];
    const Range held = slicing.dimension == 0U ? slicing.ranges[shard] : source->rows();
    const Range columns = slicing.dimension == 1U ? slicing.ranges[shard] : source->columns();
    const Range rows = overlap(held, stretch);
    if (rows.size() == 0) return;
    const std::uint64_t row_bytes = bytes_of(*source->first().type, columns.size());
    const auto offset_of = [&](std::uint64_t row) {
      return target.offsets[index] + (row - held.begin) * row_bytes;
    };
    const std::uint64_t step = std::max<std::uint64_t>(1, piece_bytes / row_bytes);
    for (std::uint64_t row = rows.begin; row < rows.end; row += step) {
      const std::string_view piece =
          source->read(overlap(rows, {row, row + step}), columns, scratch, order);
      if (!target.crcs.empty()) target.crcs[index] = torch::add_to_crc(target.crcs[index], piece);
      target.file->write(offset_of(row), piece);
    }
    target.file->start_flush(offset_of(rows.begin), rows.size() * row_bytes);
  }

  const std::vector<Transfer>& transfers_;
  std::vector<ShardFile>& shards_;
  std::vector<std::size_t> order_;
  std::atomic<std::size_t> next_ = 0;
};

}  // namespace

TensorEntry Transfer::entry(std::size_t shard) const {
  TensorEntry part{name, require_usable(name, source->first()), source->shape()};
  if (slicing.dimension) part.shape[*slicing.dimension] = slicing.ranges[shard].size();
  return part;
}

void copy_tensors(const std::vector<Transfer>& transfers, std::vector<ShardFile>& shards,
                  const WriteProgress& on_progress) {
  std::uint64_t total_bytes = 0;
  for (const Transfer& transfer : transfers) total_bytes += transfer.source->bytes();
  Copier copier(transfers, shards);
  // Each waits for its thread when it goes.
  std::vector<std::future<void>> workers(
      std::clamp(std::thread::hardware_concurrency(), 2U, max_threads));
  try {
    for (auto& worker : workers) worker = std::async(std::launch::async, &Copier::work, &copier);
    for (auto& worker : workers) {
      while (worker.wait_for(report_interval) != std::future_status::ready)
        on_progress(copier.done_bytes, total_bytes);
      worker.get();
    }
  } catch (...) {
    copier.is_stopped = true;
    throw;
  }
  on_progress(total_bytes, total_bytes);
}

}  // namespace troupe
