#include "tests/simulation/cluster.hpp"

#include "actors/roles/coordinator.hpp"
#include "actors/roles/node.hpp"
#include "actors/roles/scheduler.hpp"
#include "kernels/error.hpp"
#include "kernels/overloaded.hpp"

namespace troupe::test {
namespace {

std::string name_of(std::size_t host) {
  return fmt::format("n{}", host);
}

void record(Client& client, Event event) {
  std::visit(Overloaded{
                 [&](Planned& planned) { client.planned = std::move(planned); },
                 [](LoadProgress&) {},
                 [](Paused&) {},
                 [&](Ready& ready) { client.scheduler = ready.scheduler; },
                 [&](Output& output) {
                   auto& answer = client.answers[output.sequence];
                   answer.insert(answer.end(), output.predictions.begin(),
                                 output.predictions.end());
                   client.finished += output.finish == Finish::not_yet ? 0 : 1;
                 },
                 [&](Refused& refused) {
                   client.refusal = refused.text;
                   ++client.finished;
                 },
                 [&](Failure& failure) { client.failure = failure.text; },
             },
             event);
}

}  // namespace

Cluster::Cluster(const ClusterShape& shape)
    : nodes_in_use(shape.nodes), network(shape.nodes + 1, shape.seed, shape.links) {
  for (std::size_t host = 1; host <= shape.nodes; ++host) {
    devices_.push_back(open_device(shape.devices.empty() ? "cpu" : shape.devices[host - 1], 1));
    const NodeOptions options{.name = name_of(host), .limit_bytes = shape.limit_bytes};
    network.publish(host, network.system(host).spawn(std::make_unique<Node>(
                              options, *devices_.back(), network.runner(host, shape.step_time))));
  }
}

Client& Cluster::start(std::shared_ptr<const Model> model, std::uint32_t prefill_chunk) {
  CoordinatorOptions options{.policy = {.prefill_chunk = prefill_chunk, .looks_up = false}};
  for (std::size_t host = 1; host <= nodes_in_use; ++host) {
    options.members.push_back({name_of(host), Network::address(host)});
  }
  Client& client = clients_.emplace_back();
  network.system(0).spawn(
      std::make_unique<Coordinator>(std::move(model), std::move(options),
                                    [&client](Event event) { record(client, std::move(event)); }));
  return client;
}

Client& Cluster::load(std::shared_ptr<const Model> model, std::uint32_t prefill_chunk) {
  Client& client = start(std::move(model), prefill_chunk);
  if (!network.run_until([&] { return client.scheduler || !client.failure.empty(); }))
    fail("loading hangs");
  return client;
}

void Cluster::submit(Client& client, const std::vector<Request>& requests) {
  client.answers.clear();
  client.finished = 0;
  call<Scheduler>(client.scheduler,
                  [requests](Scheduler& scheduler) { scheduler.submit(requests); });
}

Answers Cluster::serve(Client& client, const std::vector<Request>& requests) {
  submit(client, requests);
  network.run_until([&] { return client.finished == requests.size() || !client.failure.empty(); });
  if (client.finished != requests.size()) fail("requests did not end: {}", client.failure);
  return client.answers;
}

void Cluster::await_failure(const Client& client) {
  if (!network.run_until([&] { return !client.failure.empty(); })) fail("nothing failed");
}

}  // namespace troupe::test
