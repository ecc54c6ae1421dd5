#pragma once

#include "actors/events.hpp"
#include "actors/shell/role.hpp"
#include "engine/batcher.hpp"

namespace troupe {

/// Sends a Batcher's steps to the first shard, and takes their results from the last.
class Scheduler final : public Role {
 public:
  Scheduler(const BatcherOptions& options, Handle first_shard, Handle coordinator,
            Observer observer)
      : plan_(options.plan),
        batcher_(options),
        first_shard_(std::move(first_shard)),
        coordinator_(std::move(coordinator)),
        observer_(std::move(observer)) {}

  /// Requests that come together may share their first step.
  void submit(std::vector<Request> requests);
  /// Always answers with one cancelled Output, after which the request has no more.
  void cancel(SequenceId sequence);
  void clear(SequenceId sequence);

 private:
  bool is_on_token_path() const override { return true; }
  void receive(Envelope& envelope) override;
  void on_error(const std::string& text) override;
  void send_steps();

  std::uint64_t plan_;
  Batcher batcher_;
  Handle first_shard_;
  Handle coordinator_;
  Observer observer_;
};

}  // namespace troupe
