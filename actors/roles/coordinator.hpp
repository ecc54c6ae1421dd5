#pragma once

#include "actors/events.hpp"
#include "actors/member.hpp"
#include "actors/shell/role.hpp"
#include "engine/batching/options.hpp"
#include "models/model.hpp"

namespace troupe {

struct CoordinatorOptions {
  std::vector<Member> members;
  Workload workload;
  BatchPolicy policy;
  /// How long requests wait while the model fits on no set of nodes.
  std::chrono::milliseconds patience{30'000};
};

/// Claims the nodes, places the model, starts the shards and watches over them. Its end, for any
/// reason, frees every node.
class Coordinator final : public Role {
 public:
  Coordinator(std::shared_ptr<const Model> model, CoordinatorOptions options, Observer observer)
      : model_(std::move(model)), options_(std::move(options)), observer_(std::move(observer)) {}

 private:
  struct Peer {
    Handle node;
    std::optional<NodeReport> report;
    /// Why it has not reported yet.
    std::string problem = "it does not answer";
    /// It has just said that it is finishing an earlier owner's last step, which is worth a wait.
    bool is_freeing = false;
    Handle shard;
    bool is_ready = false;
  };

  void start() override;
  void receive(Envelope& envelope) override;
  void on_error(const std::string& text) override;

  void await_reports();
  void reach(std::size_t index);
  void claim(std::size_t index, const Handle& node);
  void place();
  void assign();
  std::optional<std::size_t> index_of(const Handle& actor) const;
  /// "node NAME at ADDRESS".
  std::string label(std::size_t index) const;

  std::shared_ptr<const Model> model_;
  CoordinatorOptions options_;
  Observer observer_;
  std::vector<Peer> peers_;
  Plan plan_;
  Handle scheduler_;
};

}  // namespace troupe
