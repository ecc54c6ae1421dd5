#include "tests/simulation/cluster.hpp"

#include <random>

#include "actors/roles/feeder.hpp"
#include "actors/roles/scheduler.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

const TinyShape small;
// Its vocabulary tables take many chunks.
const TinyShape wide{.hidden = 128, .vocabulary = 24000, .layers = 1};

std::vector<Request> mixed_requests(std::uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Request> requests;
  for (SequenceId sequence = 0; sequence < 5; ++sequence) {
    requests.push_back(
        {.sequence = sequence,
         .prompt = random_tokens(1 + random() % 90, small.vocabulary, random()),
         .max_tokens = static_cast<std::uint32_t>(1 + random() % 8),
         .scores_prompt = random() % 2 == 0,
         .top_logprobs = 2,
         .sampling = {.temperature = static_cast<float>(random() % 2), .seed = seed}});
  }
  return requests;
}

void check_as_if_alone(const Answers& answers, const Model& model,
                       const std::vector<Request>& requests) {
  const auto device = open_device("cpu", 1);
  for (const Request& request : requests) {
    const Answers alone = Pipeline(*device, model).serve({request});
    BOOST_TEST(bits_of(answers.at(request.sequence)) == bits_of(alone.at(request.sequence)));
  }
}

Request long_answer() {
  return {.prompt = {1, 2, 3}, .max_tokens = 1000};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(simulation)

BOOST_AUTO_TEST_CASE(any_cluster_and_schedule_gives_each_request_what_it_gets_alone) {
  const auto model = tiny_model(small);
  for (std::uint32_t seed = 0; seed < 20; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      Cluster cluster(
          {.nodes = 1 + seed % 5, .seed = seed, .links = {1ms * (1 + seed * 3), 1e6 * (1 + seed)}});
      Client& client = cluster.load(model, seed * 3);
      BOOST_REQUIRE_EQUAL(client.failure, "");
      const std::vector<Request> requests = mixed_requests(seed);
      check_as_if_alone(cluster.serve(client, requests), *model, requests);
    }
  }
}

BOOST_AUTO_TEST_CASE(activations_go_from_shard_to_shard_and_stages_overlap) {
  Cluster cluster({.links = {.latency = 100us}});
  Client& client = cluster.load(tiny_model(small), 20);
  const std::uint64_t to_coordinator = cluster.network.bytes_sent(1, 0);
  const Time start = cluster.network.now();
  cluster.serve(client, {{.prompt = random_tokens(400, small.vocabulary, 1), .max_tokens = 1}});
  BOOST_TEST(cluster.network.bytes_sent(1, 2) > 400 * small.hidden * sizeof(float));
  BOOST_TEST(cluster.network.bytes_sent(2, 3) > 400 * small.hidden * sizeof(float));
  BOOST_TEST(cluster.network.bytes_sent(1, 0) - to_coordinator < 1000);
  // 20 chunks through 3 stages take 22 step times when they overlap, and 60 when they do not.
  BOOST_TEST((cluster.network.now() - start) / 10ms == 22);
}

BOOST_AUTO_TEST_CASE(the_credit_window_bounds_a_slow_link_and_fills_it) {
  Cluster cluster({.nodes = 1, .links = {5ms, 10e6}});
  const Client& client = cluster.load(tiny_model(wide));
  BOOST_REQUIRE_EQUAL(client.failure, "");
  const auto bytes = static_cast<double>(client.planned.plan.shards[0].weight_bytes);
  BOOST_TEST(bytes > 8e6);
  BOOST_TEST(cluster.network.most_bytes_in_flight(0, 1) < 1e6);
  BOOST_TEST(std::chrono::duration<double>(cluster.network.now()).count() < 1.1 * bytes / 10e6);
}

BOOST_AUTO_TEST_CASE(a_damaged_chunk_is_refused_and_the_node_recovers) {
  const auto model = tiny_model(wide);
  Cluster cluster({.nodes = 2});
  cluster.network.tamper(0, 2, [](Bytes& bytes) {
    if (bytes.size() > 100'000) bytes[bytes.size() - 1000] ^= 1;
  });
  const std::string failure = cluster.load(model).failure;
  BOOST_TEST(mentions(failure, "node n2"));
  BOOST_TEST(mentions(failure, "lm_head.weight fails its checksum"));
  cluster.network.tamper(0, 2, nullptr);
  const std::vector<Request> requests{{.prompt = {1, 23999}, .max_tokens = 2}};
  check_as_if_alone(cluster.serve(cluster.load(model), requests), *model, requests);
}

BOOST_AUTO_TEST_CASE(nodes_take_another_model_whenever_their_coordinator_goes) {
  const auto first = tiny_model(small);
  // The same names and shapes, so stale weights would go unnoticed but for their values.
  const auto second = tiny_model({.seed = 2});
  const std::vector<Request> requests = mixed_requests(3);
  for (std::uint32_t moment = 0; moment < 16; ++moment) {
    BOOST_TEST_CONTEXT("after " << moment << " ms") {
      Cluster cluster({.seed = moment, .links = {.bytes_per_s = 20e6}});
      Client& leaving = cluster.start(first);
      cluster.network.run_for(1ms * moment);
      Cluster::submit(leaving, {long_answer()});
      cluster.network.run_for(1ms * (moment / 12) * 25);
      cluster.stop_coordinators();
      check_as_if_alone(cluster.serve(cluster.load(second), requests), *second, requests);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_next_coordinator_waits_for_a_long_last_step) {
  const auto model = tiny_model(small);
  Cluster cluster({.nodes = 1, .step_time = 8s});
  Cluster::submit(cluster.load(model), {long_answer()});
  cluster.network.run_for(1s);
  cluster.stop_coordinators();
  BOOST_TEST(cluster.load(model).failure == "");
}

BOOST_AUTO_TEST_CASE(a_coordinator_of_another_version_is_told_so_and_disturbs_nothing) {
  const auto model = tiny_model(small);
  Cluster cluster;
  Client& owner = cluster.load(model);
  cluster.network.tamper(0, 2, [claim = encode(Claim{})](Bytes& bytes) {
    const auto version = std::search(bytes.begin(), bytes.end(), claim.begin(), claim.end());
    if (version != bytes.end()) *version = 99;
  });
  BOOST_TEST(mentions(cluster.load(model).failure, "protocol version 99"));
  cluster.network.tamper(0, 2, nullptr);
  check_as_if_alone(cluster.serve(owner, mixed_requests(4)), *model, mixed_requests(4));
}

BOOST_AUTO_TEST_CASE(a_second_coordinator_is_turned_away_and_disturbs_nothing) {
  const auto model = tiny_model(small);
  Cluster cluster;
  Client& owner = cluster.load(model);
  BOOST_TEST(mentions(cluster.load(model).failure, "busy with another coordinator"));
  check_as_if_alone(cluster.serve(owner, mixed_requests(4)), *model, mixed_requests(4));
}

BOOST_AUTO_TEST_CASE(a_refused_or_cancelled_request_leaves_the_others_alone) {
  const auto model = tiny_model(small);
  Cluster cluster;
  Client& client = cluster.load(model);
  const std::vector<Request> kept{{.sequence = 1, .prompt = {4, 5}, .max_tokens = 30}};
  Cluster::submit(client,
                  {{.prompt = {1}, .max_tokens = 500}, kept[0], {2, std::vector<Token>(2000), 1}});
  cluster.network.run_for(200ms);
  call<Scheduler>(client.scheduler, [](Scheduler& scheduler) { scheduler.cancel(0); });
  cluster.network.run_for(10s);
  BOOST_TEST(client.finished == 3);
  BOOST_TEST(client.answers[0].size() < 10);
  BOOST_TEST(mentions(client.refusal, "context holds 1024"));
  check_as_if_alone(client.answers, *model, kept);
}

BOOST_AUTO_TEST_CASE(too_little_memory_is_found_before_any_transfer) {
  Cluster cluster({.limit_bytes = 3'000'000});
  BOOST_TEST(mentions(cluster.load(tiny_model(wide)).failure, "too little memory"));
  BOOST_TEST(cluster.network.bytes_sent(0, 1) < 2000);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
