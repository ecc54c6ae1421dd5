#include "kernels/cuda/stage.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace troupe::cuda {
namespace {

std::vector<Stream> make_streams(const Switches& switches) {
  int lowest = 0;
  int highest = 0;
  if (switches.priority)
    check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "making a stream");
  std::vector<Stream> streams;
  for (int priority = highest; priority <= lowest || streams.size() < 2; ++priority)
    streams.push_back(make_stream(std::min(priority, lowest)));
  return streams;
}

}  // namespace

GpuStage::GpuStage(Gpu& gpu, Blas& blas, OpList list, Weights weights, std::uint32_t kv_pages)
    : resident_(gpu, blas, std::move(list), std::move(weights), kv_pages),
      streams_(make_streams(gpu.switches)),
      hazards_(kv_pages) {
  while (flights_.size() < slot_count(gpu.switches)) flights_.push_back({Slot(resident_)});
  gpu.settle();
  if (gpu.switches.no_graphs) return;
  for (Flight& flight : flights_) flight.slot.capture_graphs(streams_.front().get());
}

GpuStage::~GpuStage() {
  resident_.gpu.select_quietly();
  // First, because the streams may be waiting for a peer that has died.
  links_.reset();
  for (const Stream& stream : streams_) cudaStreamSynchronize(stream.get());
}

template <class Action>
auto GpuStage::guarded(const Action& action) {
  if (failure_) std::rethrow_exception(failure_);
  try {
    resident_.gpu.select();
    return action();
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

void GpuStage::start(const Batch& batch) {
  guarded([&] {
    const bool overlaps = started_ > finished_;
    stream_turn_ = overlaps ? (stream_turn_ + 1) % streams_.size() : 0;
    cudaStream_t stream = streams_[stream_turn_].get();
    auto& [slot, computed, done] = flight_of(started_);

    slot.upload(batch, started_, stream);
    if (receives_) links_->receive(slot.residual(), stream);
    if (depends_on_previous(batch) && overlaps) wait_for(flight_of(started_ - 1).computed, stream);
    slot.compute(stream);
    record(computed, stream);
    sends_ ? links_->send(slot.residual(), stream) : slot.download(stream);
    record(done, stream);
    ++started_;
  });
}

bool GpuStage::finish(Outcome& outcome) {
  return guarded([&] {
    const Flight& flight = flight_of(finished_);
    const bool is_done = has_passed(flight.done);
    if (links_) links_->check_peers();
    if (!is_done) {
      // The caller asks again at once, and the actors may need this core.
      std::this_thread::yield();
      return false;
    }
    if (!sends_) flight.slot.read(outcome);
    ++finished_;
    return true;
  });
}

std::string GpuStage::offer_link() {
  sends_ = true;
  return guarded([&] { return links().offer(); });
}

void GpuStage::accept_link(std::string_view id) {
  receives_ = true;
  guarded([&] { links().accept(id); });
}

bool GpuStage::is_linked() {
  if (!links_ || guarded([&] { return links_->are_up(); })) return true;
  // The next shard may be loading for minutes yet.
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  return false;
}

bool GpuStage::depends_on_previous(const Batch& batch) {
  const auto names_earlier = [](std::span<const Token> tokens) {
    return std::ranges::any_of(tokens,
                               [](Token token) { return earlier_index(token).has_value(); });
  };
  const bool runs_ahead = names_earlier(batch.tokens) ||
                          std::ranges::any_of(batch.questions, names_earlier, &Question::history);
  // This step writes its tokens where the one before it may still be reading.
  const bool shares_tokens = std::exchange(previous_ran_ahead_, runs_ahead) || runs_ahead;
  return hazards_.add(batch) || shares_tokens;
}

Links& GpuStage::links() {
  if (!links_) links_ = make_links(resident_.gpu);
  return *links_;
}

}  // namespace troupe::cuda
