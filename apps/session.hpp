#pragma once

#include "actors/blocking_queue.hpp"
#include "actors/events.hpp"
#include "actors/runner.hpp"
#include "actors/shell/system.hpp"
#include "apps/local_nodes.hpp"
#include "models/model.hpp"

namespace troupe {

struct CoordinatorOptions;

/// A model loaded on its nodes, for a command that waits for answers.
class Session {
 public:
  /// Returns when the model is ready, and reports progress on stderr meanwhile.
  Session(std::shared_ptr<const Model> model, const Placement& placement,
          std::uint32_t sequences = 1);

  const Model& model() const { return *model_; }
  const Planned& planned() const { return planned_; }
  double load_s() const { return load_s_; }
  std::uint64_t weight_bytes() const;

  /// These are the Scheduler's calls. Any thread may make them.
  void submit(std::vector<Request> requests) const;
  void cancel(SequenceId sequence) const;
  void clear(SequenceId sequence) const;

  /// Waits for the next output of any request. Throws a refusal or a failure.
  Output next_output();

 private:
  /// Starts a node in this process on each device that the model needs.
  void add_local_members(const Placement& placement, CoordinatorOptions& options);
  Event next_event();
  void await_ready();
  void print_plan() const;

  struct EndActors {
    void operator()(System* system) const {
      system->stop_actors();
      system->await_actors();
    }
  };

  // The actors end first, then what they use. The system goes last, because a runner's last job
  // still sends to an actor.
  std::shared_ptr<const Model> model_;
  LocalNodes workers_;
  System system_;
  BlockingQueue<Event> events_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::unique_ptr<System, EndActors> running_actors_{&system_};
  Handle scheduler_;
  Planned planned_;
  double load_s_ = 0;
};

}  // namespace troupe
