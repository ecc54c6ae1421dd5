#pragma once

#include "actors/events.hpp"
#include "tests/simulation/network.hpp"
#include "tests/support/pipeline.hpp"

namespace troupe::test {

struct ClusterShape {
  std::size_t nodes = 3;
  std::uint32_t seed = 1;
  LinkModel links;
  Time step_time = std::chrono::milliseconds(10);
  std::uint64_t limit_bytes = UINT64_MAX;
  /// One for each node, or none for CPUs.
  std::vector<std::string> devices;
};

/// What one coordinator has told its client.
struct Client {
  Handle scheduler;
  Planned planned;
  Answers answers;
  std::size_t finished = 0;
  std::string refusal;
  std::string failure;
};

/// Production nodes on hosts 1 to N of a simulated network. Coordinators run on host 0.
class Cluster {
 public:
  explicit Cluster(const ClusterShape& shape = {});

  /// Starts a coordinator, without running the network.
  Client& start(std::shared_ptr<const Model> model, std::uint32_t prefill_chunk = 0);
  /// Starts a coordinator, and runs until it is ready or has failed.
  Client& load(std::shared_ptr<const Model> model, std::uint32_t prefill_chunk = 0);
  static void submit(Client& client, const std::vector<Request>& requests);
  /// Runs until the requests have ended or the coordinator has failed.
  Answers serve(Client& client, const std::vector<Request>& requests);
  void await_failure(const Client& client);
  /// Ends the coordinators, as the end of their process would.
  void stop_coordinators() { network.system(0).stop_actors(); }

  /// How many of the nodes the next coordinator takes.
  std::size_t nodes_in_use;

 private:
  std::vector<std::unique_ptr<Device>> devices_;
  std::deque<Client> clients_;

 public:
  // Last, because its actors use the rest.
  Network network;
};

}  // namespace troupe::test
