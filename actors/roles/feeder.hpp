#pragma once

#include <deque>

#include "actors/events.hpp"
#include "actors/shell/role.hpp"
#include "models/model.hpp"

namespace troupe {

/// The most bytes of chunks on their way to one node. CAF has no back pressure of its own.
constexpr std::uint64_t credit_window_bytes = 4 << 20;

/// Sends nodes the tensors that they ask for, straight from the mapped checkpoint.
class Feeder final : public Role {
 public:
  Feeder(std::shared_ptr<const Model> model, Handle coordinator, Observer observer)
      : model_(std::move(model)),
        coordinator_(std::move(coordinator)),
        observer_(std::move(observer)) {}

 private:
  struct Stream {
    Handle node;
    std::deque<WantedTensor> tensors;
    std::uint32_t next_chunk = 0;
    std::uint64_t bytes_in_flight = 0;
  };

  void receive(Envelope& envelope) override;
  void on_error(const std::string& text) override;

  Stream& stream_to(const Handle& node);
  void fill_window(Stream& stream);

  std::shared_ptr<const Model> model_;
  Handle coordinator_;
  Observer observer_;
  std::deque<Stream> streams_;
  std::uint64_t done_bytes_ = 0;
  std::uint64_t reported_bytes_ = 0;
};

}  // namespace troupe
