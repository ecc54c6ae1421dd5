#include "actors/roles/feeder.hpp"

#include <algorithm>
#include <utility>

#include "kernels/error.hpp"

namespace troupe {
namespace {

constexpr std::uint64_t progress_step_bytes = 16 << 20;
constexpr std::size_t read_ahead_bytes = 8 << 20;
constexpr std::uint64_t answer_step_bytes = 16 << 20;
constexpr std::size_t max_row_bytes = 16 << 20;
constexpr std::size_t max_tensors_queued = 1 << 20;

}  // namespace

void Feeder::receive(Envelope& envelope) {
  if (auto* wanted = std::get_if<WeightsWanted>(&envelope.message)) {
    Stream& stream = stream_to(envelope.sender);
    withdraw(stream, std::move(wanted->withdrawn));
    enqueue(wanted->tensors, stream.to_send);
    fill_window(stream);
  } else if (auto* asked = std::get_if<DigestsWanted>(&envelope.message)) {
    enqueue(asked->tensors, stream_to(envelope.sender).to_digest);
    digest_soon();
  } else if (const auto* credit = std::get_if<Credit>(&envelope.message)) {
    const auto stream = std::ranges::find(streams_, envelope.sender, &Stream::loader);
    if (stream != streams_.end()) note_credit(*stream, credit->bytes);
  }
}

void Feeder::on_error(const std::string& text) {
  post(coordinator_, Failure{text});
}

Feeder::Stream& Feeder::stream_to(const Handle& loader) {
  const auto found = std::ranges::find(streams_, loader, &Stream::loader);
  if (found != streams_.end()) return *found;
  watch(loader, [this, loader] {
    streams_.remove_if([&](const Stream& stream) { return stream.loader == loader; });
  });
  return streams_.emplace_back(Stream{loader});
}

void Feeder::enqueue(std::vector<WantedTensor>& tensors, std::deque<WantedTensor>& queue) const {
  if (queue.size() + tensors.size() > max_tensors_queued)
    fail("a node asks for more than {} tensors", max_tensors_queued);
  for (WantedTensor& tensor : tensors) {
    if (!model_->checkpoint.has(tensor.source))
      fail("a node asks for tensor {}, which the checkpoint lacks", tensor.source);
    const std::size_t bytes = model_->checkpoint.bytes(tensor.source).size();
    if (bytes == 0 || tensor.shape.row_bytes() > max_row_bytes || tensor.shape.bytes() != bytes)
      fail("a node asks for tensor {} in a size that it does not have", tensor.source);
    queue.push_back(std::move(tensor));
  }
}

void Feeder::withdraw(Stream& stream, std::vector<std::uint64_t> tensors) {
  if (tensors.empty()) return;
  std::ranges::sort(tensors);
  const auto is_withdrawn = [&](const WantedTensor& wanted) {
    return std::ranges::binary_search(tensors, wanted.tensor);
  };
  if (!stream.to_send.empty() && is_withdrawn(stream.to_send.front())) stream.next_row = 0;
  if (!stream.to_digest.empty() && is_withdrawn(stream.to_digest.front())) stream.digester.reset();
  std::erase_if(stream.to_send, is_withdrawn);
  std::erase_if(stream.to_digest, is_withdrawn);
}

void Feeder::fill_window(Stream& stream) {
  while (!stream.to_send.empty() && stream.window.has_room()) {
    const WantedTensor& tensor = stream.to_send.front();
    // A chunk starts at a multiple of its own size.
    std::uint32_t halvings = stream.window.halvings();
    while (stream.next_row % chunk_rows(tensor.shape, halvings) != 0) ++halvings;
    const std::uint32_t rows = chunk_rows(tensor.shape, halvings);
    const Chunk chunk =
        cut_chunk(tensor.tensor, tensor.shape, model_->checkpoint.bytes(tensor.source),
                  stream.next_row / rows, halvings);
    post(stream.loader, chunk);
    stream.window.note_sent(chunk.data.size(), now());
    move_on(stream.to_send, chunk.data);
    if (tensor.shape.outputs - stream.next_row > rows) {
      stream.next_row += rows;
    } else {
      stream.to_send.pop_front();
      stream.next_row = 0;
    }
  }
}

void Feeder::note_credit(Stream& stream, std::uint64_t bytes) {
  done_bytes_ += stream.window.note_credit(bytes, now());
  fill_window(stream);
  if (done_bytes_ - reported_bytes_ >= progress_step_bytes)
    observer_(LoadProgress{reported_bytes_ = done_bytes_});
}

/// Each turn hashes no more than a chunk for each node, from the back of the mailbox, so that
/// sending goes on meanwhile.
void Feeder::digest_soon() {
  if (std::exchange(is_digesting_, true)) return;
  call<Feeder>(self(), [](Feeder& feeder) {
    feeder.is_digesting_ = false;
    for (Stream& stream : feeder.streams_) {
      if (!stream.to_digest.empty()) feeder.digest_slice(stream);
      if (!stream.to_digest.empty()) feeder.digest_soon();
      if (stream.answers.tensors.empty()) continue;
      if (!stream.to_digest.empty() && stream.answered_bytes < answer_step_bytes) continue;
      feeder.post(stream.loader, std::exchange(stream.answers, {}));
      stream.answered_bytes = 0;
    }
  });
}

/// Digests come from the bytes in every run, never from a file's name, size or date.
void Feeder::digest_slice(Stream& stream) {
  const WantedTensor& tensor = stream.to_digest.front();
  if (!digests_.contains(tensor.source)) {
    if (!stream.digester) {
      stream.digester = std::make_unique<Digester>();
      stream.digested_bytes = 0;
    }
    const std::string_view slice =
        model_->checkpoint.bytes(tensor.source).substr(stream.digested_bytes, usual_chunk_bytes);
    stream.digester->add(slice);
    stream.digested_bytes += slice.size();
    move_on(stream.to_digest, slice);
    if (stream.digested_bytes < tensor.shape.bytes()) return;
    digests_[tensor.source] = stream.digester->digest();
    stream.answered_bytes += stream.digested_bytes;
  }
  stream.answers.tensors.push_back({tensor.tensor, digests_[tensor.source]});
  stream.digester.reset();
  stream.to_digest.pop_front();
}

/// A part of the queue's first tensor has been read. Keeps the disk ahead of the reading, and this
/// process small.
void Feeder::move_on(const std::deque<WantedTensor>& queue, std::string_view part) const {
  const std::string_view stored = model_->checkpoint.bytes(queue.front().source);
  const std::size_t begin = part.data() - stored.data();
  const std::size_t end = begin + part.size();
  if (begin == 0 && queue.size() > 1)
    read_ahead(model_->checkpoint.bytes(queue[1].source).substr(0, read_ahead_bytes));
  if (end < stored.size() && begin / read_ahead_bytes == end / read_ahead_bytes) return;
  const std::size_t passed = begin / read_ahead_bytes * read_ahead_bytes;
  release_pages(stored.substr(passed, end - passed));
  if (end < stored.size()) read_ahead(stored.substr(end, 2 * read_ahead_bytes));
}

}  // namespace troupe
