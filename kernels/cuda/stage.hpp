#pragma once

#include <deque>

#include "kernels/cuda/links.hpp"
#include "kernels/cuda/page_hazards.hpp"
#include "kernels/cuda/slot.hpp"

namespace troupe::cuda {

/// Two steps keep a card busy: one computes while the other is made, sent or read.
constexpr std::uint32_t slot_count(const Switches& switches) {
  return switches.one_slot ? 1 : 2;
}

/// Runs each step in a slot, on a stream other than that of the step before it.
class GpuStage final : public Stage {
 public:
  GpuStage(Gpu& gpu, Blas& blas, OpList list, Weights weights, std::uint32_t kv_pages);
  ~GpuStage() override;

  void start(const Batch& batch) override;
  bool finish(Outcome& outcome) override;
  std::string offer_link() override;
  void accept_link(std::string_view id) override;
  bool is_linked() override;

 private:
  struct Flight {
    Slot slot;
    Event computed = make_event();
    Event done = make_event();
  };

  /// After any failure the KV pages cannot be trusted, so every later call fails the same way.
  template <class Action>
  auto guarded(const Action& action);
  Flight& flight_of(std::uint64_t step) { return flights_[step % flights_.size()]; }
  /// Notes what the next step uses, and returns whether it must wait for the one before it.
  bool depends_on_previous(const Batch& batch);
  Links& links();

  Resident resident_;
  std::deque<Flight> flights_;
  /// Of falling priority, if that is switched on.
  std::vector<Stream> streams_;
  std::size_t stream_turn_ = 0;
  std::unique_ptr<Links> links_;
  bool receives_ = false;
  bool sends_ = false;
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;
  PageHazards hazards_;
  bool previous_ran_ahead_ = false;
  std::exception_ptr failure_;
};

}  // namespace troupe::cuda
