#pragma once

#include "actors/events.hpp"
#include "actors/shell/role.hpp"
#include "engine/batching/batcher.hpp"

namespace troupe {

/// Sends a Batcher's steps to the first shard, and takes their results from the last. It outlives
/// plans, and carries every request from one to the next.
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
  Load load() const { return batcher_.load(); }

  /// The plan is over. Requests wait, and the results of its steps are dropped.
  void pause();
  /// Refuses the waiting requests as unavailable, and new ones too, until it resumes.
  void give_up(std::string text);
  /// Goes on with a plan whose shards are ready. Its context must be that of the last.
  void resume(const BatcherOptions& options, Handle first_shard);

  /// `drafter` is the scheduler of a draft model, whose events must come to take_draft().
  void use_drafter(Handle drafter) { drafter_ = std::move(drafter); }
  void take_draft(SequenceId sequence, std::optional<Candidate> drafted);

 private:
  bool is_on_token_path() const override { return true; }
  void receive(Envelope& envelope) override;
  void on_error(const std::string& text) override;
  void send_steps();
  void end_draft(SequenceId sequence);
  void watch_stranded();
  double now_s() const;

  std::uint64_t plan_;
  Batcher batcher_;
  /// Empty while paused.
  Handle first_shard_;
  Handle coordinator_;
  Handle drafter_;
  Observer observer_;
  std::optional<std::string> unavailable_;
  bool watches_stranded_ = false;
};

}  // namespace troupe
