#include "actors/weights/reading.hpp"

#include <algorithm>

#include "kernels/error.hpp"

namespace troupe {
namespace {

constexpr std::size_t read_ahead_bytes = 8 << 20;
constexpr std::size_t max_row_bytes = 16 << 20;
constexpr std::size_t max_tensors_queued = 1 << 20;

}  // namespace

void Reading::add(std::vector<WantedTensor> tensors) {
  if (tensors.empty()) return;
  if (tensors_.size() + tensors.size() > max_tensors_queued)
    fail("a node asks for more than {} tensors", max_tensors_queued);
  checkpoint_.check_not_truncated();
  for (WantedTensor& tensor : tensors) {
    if (!checkpoint_.has(tensor.source))
      fail("a node asks for tensor {}, which the checkpoint lacks", tensor.source);
    const std::size_t bytes = checkpoint_.stored(tensor.source).bytes();
    if (bytes == 0 || tensor.shape.row_bytes() > max_row_bytes || tensor.shape.bytes() != bytes)
      fail("a node asks for tensor {} in a size that it does not have", tensor.source);
    tensors_.push_back(std::move(tensor));
  }
}

void Reading::withdraw(std::vector<std::uint64_t> numbers) {
  if (numbers.empty()) return;
  std::ranges::sort(numbers);
  const auto is_withdrawn = [&](const WantedTensor& wanted) {
    return std::ranges::binary_search(numbers, wanted.tensor);
  };
  if (!is_done() && is_withdrawn(tensor())) skip();
  std::erase_if(tensors_, is_withdrawn);
}

std::string_view Reading::peek(std::size_t bytes) {
  return stored().read_bytes({offset_, offset_ + bytes}, scratch_);
}

void Reading::advance(std::string_view bytes) {
  if (offset_ == 0) digester_ = std::make_unique<Digester>();
  digester_->add(bytes);
  move_pages(offset_, offset_ + bytes.size());
  offset_ += bytes.size();
  if (offset_ < stored().bytes()) return;
  const std::string digest = digester_->digest();
  const std::string source = tensor().source;
  skip();
  if (digests_.emplace(source, digest).first->second == digest) return;
  fail(
      "tensor {} has changed on disk since the model was loaded; start again to use the new "
      "weights",
      source);
}

void Reading::skip() {
  tensors_.pop_front();
  offset_ = 0;
}

void Reading::move_pages(std::size_t begin, std::size_t end) const {
  const JoinedTensor& source = stored();
  if (begin == 0 && tensors_.size() > 1)
    checkpoint_.stored(tensors_[1].source).read_ahead({0, read_ahead_bytes});
  if (end < source.bytes() && begin / read_ahead_bytes == end / read_ahead_bytes) return;
  source.release({begin / read_ahead_bytes * read_ahead_bytes, end});
  source.read_ahead({end, end + 2 * read_ahead_bytes});
}

}  // namespace troupe
