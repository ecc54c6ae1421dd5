#include "actors/roles/feeder.hpp"

#include <algorithm>

#include "kernels/error.hpp"

namespace troupe {
namespace {

constexpr std::uint64_t progress_step_bytes = 16 << 20;
constexpr std::size_t read_ahead_bytes = 8 << 20;

}  // namespace

void Feeder::receive(Envelope& envelope) {
  if (auto* wanted = std::get_if<WeightsWanted>(&envelope.message)) {
    Stream& stream = stream_to(envelope.sender);
    for (WantedTensor& tensor : wanted->tensors) {
      if (tensor.shape.bytes() == 0 ||
          model_->checkpoint.bytes(tensor.source).size() != tensor.shape.bytes()) {
        fail("a node asks for tensor {} in a size that it does not have", tensor.source);
      }
      stream.tensors.push_back(std::move(tensor));
    }
    fill_window(stream);
  } else if (const auto* credit = std::get_if<Credit>(&envelope.message)) {
    Stream& stream = stream_to(envelope.sender);
    const std::uint64_t bytes = std::min(credit->bytes, stream.bytes_in_flight);
    stream.bytes_in_flight -= bytes;
    fill_window(stream);
    done_bytes_ += bytes;
    if (done_bytes_ - reported_bytes_ >= progress_step_bytes) {
      observer_(LoadProgress{reported_bytes_ = done_bytes_});
    }
  }
}

void Feeder::on_error(const std::string& text) {
  post(coordinator_, Failure{text});
}

Feeder::Stream& Feeder::stream_to(const Handle& node) {
  const auto stream = std::ranges::find(streams_, node, &Stream::node);
  return stream != streams_.end() ? *stream : streams_.emplace_back(Stream{node});
}

void Feeder::fill_window(Stream& stream) {
  while (!stream.tensors.empty() && stream.bytes_in_flight < credit_window_bytes) {
    const WantedTensor& tensor = stream.tensors.front();
    const std::string_view stored = model_->checkpoint.bytes(tensor.source);
    const Chunk chunk = cut_chunk(tensor.tensor, tensor.shape, stored, stream.next_chunk++);
    post(stream.node, chunk);
    stream.bytes_in_flight += chunk.data.size();

    const bool is_last = stream.next_chunk == chunk_count(tensor.shape);
    const std::size_t begin = chunk.data.data() - stored.data();
    const std::size_t end = begin + chunk.data.size();
    if (is_last || begin / read_ahead_bytes != end / read_ahead_bytes) {
      const std::size_t passed = begin / read_ahead_bytes * read_ahead_bytes;
      release_pages(stored.substr(passed, end - passed));
      read_ahead(stored.substr(end, 2 * read_ahead_bytes));
    }
    if (is_last) {
      stream.tensors.pop_front();
      stream.next_chunk = 0;
    }
  }
}

}  // namespace troupe
