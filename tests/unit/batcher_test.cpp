#include "engine/batching/batcher.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "tests/support/checks.hpp"
#include "tests/support/hashing_workers.hpp"
#include "tests/support/pipeline.hpp"

namespace troupe::test {
namespace {

constexpr std::uint32_t vocabulary = 23;

/// Every third token is even.
struct EvenThirds final : Constraint {
  explicit EvenThirds(int given = 0) : count(given) {}

  TokenMask allowed() const override {
    return count % 3 == 0 ? TokenMask{0x55, 0x55, 0x55} : TokenMask{0xFF, 0xFF, 0x7F};
  }
  std::shared_ptr<const Constraint> after(Token /*token*/) const override {
    return std::make_shared<EvenThirds>(count + 1);
  }

  int count;
};

BatcherOptions small_cluster(std::uint32_t kv_pages = 64, std::uint32_t context = 1024) {
  return {.vocabulary = vocabulary,
          .context = context,
          .kv_pages = kv_pages,
          .pace = {.weights_s = 6},
          .policy = {.looks_up = false}};
}

/// A batcher whose steps come back one at a time, when the test says so.
struct Route {
  explicit Route(const BatcherOptions& given) : options(given), batcher(given), workers(given) {}

  void send() {
    while (std::optional<Step> step = batcher.next_step()) in_flight.push_back(*std::move(step));
  }

  std::vector<Output> land() {
    std::vector<Output> outputs = batcher.complete(workers.run(in_flight.front()));
    in_flight.pop_front();
    for (const Output& output : outputs) {
      auto& answer = answers[output.sequence];
      answer.insert(answer.end(), output.predictions.begin(), output.predictions.end());
      cached[output.sequence] = output.cached_tokens;
      if (output.finish != Finish::not_yet) ++endings[output.sequence];
    }
    return outputs;
  }

  /// Returns how many rows it took.
  std::uint64_t serve(const std::vector<Request>& requests) {
    const std::uint64_t rows = batcher.load().rows;
    for (const Request& request : requests) {
      answers.erase(request.sequence);
      batcher.add(request);
    }
    for (send(); !in_flight.empty(); send()) land();
    for (const Request& request : requests) check(request);
    return batcher.load().rows - rows;
  }

  void check(const Request& request) {
    BOOST_REQUIRE(bits_of(answers[request.sequence]) == bits_of(workers.expected(request)));
  }

  Request next_turn(Request request, std::size_t more_tokens) {
    for (const Prediction& each : answers[request.sequence])
      request.prompt.push_back(each.chosen.token);
    request.prompt.resize(request.prompt.size() + more_tokens, 1);
    return request;
  }

  BatcherOptions options;
  Batcher batcher;
  HashingWorkers workers;
  std::deque<Step> in_flight;
  Answers answers;
  std::map<SequenceId, std::uint32_t> cached;
  std::map<SequenceId, int> endings;
};

Request plain(SequenceId id, std::size_t prompt_tokens, std::uint32_t max_tokens) {
  return {id, random_tokens(prompt_tokens, vocabulary, id), max_tokens};
}

/// Random traffic, with cancels, lost workers and a draft model that is slow and often wrong.
class Traffic {
 public:
  explicit Traffic(std::uint32_t seed) : random_(seed), route_(random_options()) {}

  Load run() {
    for (int turn = 0; requests_.size() < 24 || is_busy(); ++turn) {
      BOOST_REQUIRE(turn < 100'000);
      while (requests_.size() < 24 && one_in(4)) route_.batcher.add(random_request());
      if (one_in(150) && !requests_.empty()) cancel(below(requests_.size()));
      if (one_in(300)) lose_workers();
      for (Request& draft : route_.batcher.draft_requests()) drafts_.push_back(std::move(draft));
      route_.send();
      while (!drafts_.empty() && !one_in(4)) answer_draft();
      if (!route_.in_flight.empty() && !one_in(4)) route_.land();
    }
    for (const Request& request : requests_) {
      BOOST_REQUIRE_EQUAL(route_.endings[request.sequence], 1);
      if (std::ranges::count(cancelled_, request.sequence) == 0) route_.check(request);
    }
    BOOST_REQUIRE_EQUAL(route_.batcher.load().kv_pages_used, 0);
    return route_.batcher.load();
  }

 private:
  std::uint32_t below(std::size_t bound) { return random_() % bound; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  bool is_busy() const { return route_.batcher.load().running + route_.batcher.load().waiting > 0; }

  BatcherOptions random_options() {
    const std::uint32_t stages = 1 + below(3);
    const std::uint32_t pages = 3 + below(3);
    const bool slides = one_in(3);
    return {
        .stages = stages,
        .vocabulary = vocabulary,
        .context = pages * page_tokens,
        .kv_pages = pages + (slides ? 2 : 0) + (one_in(3) ? 0 : below(16)),
        .slides = slides,
        .runs_ahead = stages == 1 && one_in(2),
        .pace = {.weights_s = 1.0 + below(100)},
        .policy = {one_in(2) ? 0 : 5 + below(90), !one_in(5), !one_in(3), one_in(3) ? 0.05 : 0}};
  }

  const Request& random_request() {
    const std::size_t longest = route_.options.context * (route_.options.slides ? 2 : 1) - 1;
    Request request =
        plain(requests_.size(), 2 + below(one_in(2) ? 70 : longest - 1), 1 + below(90));
    if (!requests_.empty() && one_in(2)) {
      const std::vector<Token> earlier =
          route_.next_turn(requests_[below(requests_.size())], 0).prompt;
      const std::size_t shared = one_in(2) ? earlier.size() : below(earlier.size());
      request.prompt.insert(request.prompt.begin(), earlier.data(), earlier.data() + shared);
      request.prompt.resize(std::min({request.prompt.size(), shared + 2 + below(80), longest}));
    }
    request.scores_prompt = one_in(6);
    if (request.scores_prompt && one_in(2)) request.max_tokens = 0;
    if (one_in(3)) request.end_tokens = {static_cast<Token>(below(vocabulary))};
    if (one_in(4)) request.rules.min_tokens = below(40);
    if (one_in(8)) request.rules.no_repeat_ngram = 6;
    if (one_in(8)) request.rules.frequency_penalty = 0.3F;
    if (one_in(6)) request.rules.constraint = std::make_shared<EvenThirds>();
    return requests_.emplace_back(std::move(request));
  }

  void cancel(SequenceId id) {
    if (route_.endings[id] > 0) return;
    route_.batcher.cancel(id);
    ++route_.endings[id];
    cancelled_.push_back(id);
  }

  void lose_workers() {
    route_.in_flight.clear();
    route_.workers = HashingWorkers(route_.options);
    route_.batcher.restart(route_.options);
  }

  void answer_draft() {
    const Request draft = std::move(drafts_.front());
    drafts_.pop_front();
    const Token token = (3 * draft.prompt.back() + (one_in(5) ? 2 : 1)) % Token{vocabulary};
    route_.batcher.take_draft(draft.sequence,
                              one_in(200) ? std::nullopt : std::optional(Candidate{token, -0.1F}));
  }

  std::mt19937 random_;
  Route route_;
  std::vector<Request> requests_;
  std::vector<SequenceId> cancelled_;
  std::deque<Request> drafts_;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(batcher)

BOOST_AUTO_TEST_CASE(any_traffic_gives_each_request_what_it_gets_alone_and_leaks_no_page) {
  std::uint64_t preemptions = 0;
  std::uint64_t accepted = 0;
  for (std::uint32_t seed = 0; seed < 150; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      const Load load = Traffic(seed).run();
      preemptions += load.preemptions;
      accepted += load.accepted_tokens;
    }
  }
  BOOST_TEST(preemptions > 100);
  BOOST_TEST(accepted > 1000);
}

BOOST_AUTO_TEST_CASE(turns_and_other_requests_compute_only_what_is_new) {
  Route route(small_cluster());
  const Request first = plain(0, 100, 5);
  BOOST_TEST(route.serve({first}) == 104);
  BOOST_TEST(route.serve({route.next_turn(first, 3)}) == 4 + 4);
  BOOST_TEST(route.cached[0] == 104);

  Request other = first;
  other.sequence = 1;
  other.prompt[80] ^= 1;
  BOOST_TEST(route.serve({other}) == 20 + 4);
  BOOST_TEST(route.serve({first}) == 1 + 4);
  BOOST_TEST(route.batcher.load().kv_pages_used == 0);
}

BOOST_AUTO_TEST_CASE(choices_that_come_together_compute_their_prompt_once) {
  Route route(small_cluster());
  std::vector requests(8, plain(0, 300, 1));
  for (SequenceId id = 0; id < requests.size(); ++id) requests[id].sequence = id;
  BOOST_TEST(route.serve(requests) == 300 + 7);
}

BOOST_AUTO_TEST_CASE(a_turn_past_the_window_needs_only_the_pages_in_it) {
  BatcherOptions options = small_cluster(6, 256);
  options.slides = true;
  Route route(options);
  const Request first = plain(0, 1000, 10);
  route.serve({first});
  BOOST_TEST(route.serve({route.next_turn(first, 3)}) == 4 + 9);
}

BOOST_AUTO_TEST_CASE(short_requests_do_not_spread_over_the_pool) {
  Route route(small_cluster(4096));
  for (SequenceId id = 0; id < 300; ++id) route.serve({plain(id, 20, 2)});
  BOOST_TEST(route.batcher.load().kv_pages_cached <= 32);
}

BOOST_AUTO_TEST_CASE(a_long_prompt_slows_a_stream_threefold_at_most_and_lets_short_ones_pass) {
  for (const std::uint32_t stages : {1, 3}) {
    BatcherOptions options = small_cluster(200, 8192);
    options.stages = stages;
    options.pace.rows_per_position = 1.0 / 4096;
    Route route(options);
    route.batcher.add(plain(0, 1, 8000));
    route.send();
    route.land();
    route.batcher.add(plain(1, 8191, 1));
    route.batcher.add(plain(2, 10, 1));
    for (std::size_t steps = 0; route.endings[1] == 0; ++steps, route.land()) {
      route.send();
      BOOST_REQUIRE(route.in_flight.size() <= stages);
      double work = 0;
      for (const SequenceStep& part : route.in_flight.back().sequences)
        work += static_cast<double>(part.tokens.size()) * options.pace.work_at(part.first_position);
      BOOST_REQUIRE(options.pace.compute_s(work) <=
                    (steps < 8 ? 5.2 : 3.2) * options.pace.compute_s(1));
      BOOST_REQUIRE(steps < 8 || route.endings[2] == 1);
    }
  }
}

BOOST_AUTO_TEST_CASE(streams_are_spread_over_the_stages) {
  BatcherOptions options = small_cluster();
  options.stages = 2;
  Route route(options);
  for (SequenceId id = 0; id < 16; ++id) route.batcher.add(plain(id, 30, 200));
  for (int step = 0; step < 100; ++step, route.land()) route.send();
  route.send();
  BOOST_REQUIRE(route.in_flight.size() == 2);
  for (const Step& step : route.in_flight) BOOST_TEST(step.sequences.size() == 8);
}

BOOST_AUTO_TEST_CASE(lookup_saves_steps_on_text_that_repeats_and_backs_off_on_text_that_does_not) {
  BatcherOptions options = small_cluster();
  options.policy.looks_up = true;
  Route repeating(options);
  repeating.serve({plain(0, 10, 600)});
  BOOST_TEST(repeating.batcher.load().steps < 250);

  Batcher batcher(options);
  batcher.add(plain(0, 300, 600));
  std::mt19937 random(1);
  while (const std::optional<Step> step = batcher.next_step()) {
    StepResult result{.id = step->id};
    for (std::size_t row = 0; row < step->sequences[0].scored_rows(); ++row)
      result.predictions.push_back({{static_cast<Token>(random() % vocabulary)}});
    batcher.complete(result);
  }
  BOOST_TEST(batcher.load().guessed_tokens < 300);
}

BOOST_AUTO_TEST_CASE(sequences_draft_together_though_their_tokens_come_one_by_one) {
  BatcherOptions options = small_cluster();
  options.pace.weights_s = 60;
  options.policy.draft_cost = 0.02;
  Route route(options);
  std::vector<Request> requests;
  for (SequenceId id = 0; id < 4; ++id) route.batcher.add(requests.emplace_back(plain(id, 9, 300)));
  std::deque<Request> drafts;
  do {
    for (Request& draft : route.batcher.draft_requests()) drafts.push_back(std::move(draft));
    route.send();
    if (drafts.empty()) {
      route.land();
      continue;
    }
    const Token token = (3 * drafts[0].prompt.back() + 1) % Token{vocabulary};
    route.batcher.take_draft(drafts[0].sequence, Candidate{token, 0});
    drafts.pop_front();
  } while (route.batcher.load().running > 0);
  for (const Request& request : requests) route.check(request);
  BOOST_TEST(route.batcher.load().steps < 60);
}

BOOST_AUTO_TEST_CASE(running_ahead_wastes_one_row_at_an_end_token) {
  BatcherOptions options = small_cluster();
  options.runs_ahead = true;
  Route route(options);
  Request request = plain(0, 20, 50);
  request.end_tokens = {route.workers.expected(request)[0].chosen.token};
  BOOST_TEST(route.serve({request}) == 21);
  route.serve({route.next_turn(request, 1)});
}

BOOST_AUTO_TEST_CASE(in_a_shrunken_cache_long_requests_await_a_larger_plan_and_others_go_on) {
  Route route(small_cluster(2));
  const std::vector requests{plain(0, 300, 5), plain(1, 100, 90), plain(2, 200, 1)};
  for (const Request& request : requests) route.batcher.add(request);
  route.serve({plain(3, 50, 70)});
  BOOST_TEST(route.batcher.load().waiting == 3);
  BOOST_TEST(route.batcher.cancel_stranded(29).empty());

  route.workers = HashingWorkers(small_cluster(4));
  route.batcher.restart(small_cluster(4));
  route.serve({});
  route.check(requests[1]);
  route.check(requests[2]);
  BOOST_TEST(route.batcher.cancel_stranded(30) == std::vector<SequenceId>{0});
}

BOOST_AUTO_TEST_CASE(a_cancel_frees_pages_at_once) {
  Route route(small_cluster(16));
  for (SequenceId id = 0; id < 3; ++id) route.batcher.add(plain(id, 500, 9));
  route.send();
  BOOST_TEST(route.batcher.load().waiting > 0);
  BOOST_TEST(route.batcher.cancel_all().size() == 3);
  BOOST_TEST(route.batcher.load().kv_pages_used == 0);
  while (!route.in_flight.empty()) BOOST_TEST(route.land().empty());
}

BOOST_AUTO_TEST_CASE(bad_requests_and_results_are_refused) {
  Batcher batcher({.vocabulary = 10, .context = 64, .kv_pages = 1});
  const auto add = [&](const Rules& rules) {
    batcher.add({.prompt = {1}, .max_tokens = 1, .rules = rules});
  };
  CHECK_FAILS(batcher.add({.max_tokens = 1}), "empty");
  CHECK_FAILS(batcher.add({.prompt = {1}, .scores_prompt = true}), "two tokens");
  CHECK_FAILS(batcher.add({.prompt = {10}, .max_tokens = 1}), "token id 10");
  CHECK_FAILS(batcher.add({.prompt = std::vector<Token>(64), .max_tokens = 1}), "context holds 64");
  CHECK_FAILS(batcher.add({.prompt = {1}, .max_tokens = 1, .sampling = {.top_p = NAN}}), "top_p");
  CHECK_FAILS(add({.presence_penalty = NAN}), "presence_penalty");
  CHECK_FAILS(add({.bad_words = {{}}}), "bad_words");
  CHECK_FAILS(add({.logit_bias = {{10, 1}}}), "token id 10");
  add({});
  BOOST_TEST(batcher.next_step().has_value());
  CHECK_FAILS(batcher.complete({.id = 1}), "out of turn");
  CHECK_FAILS(batcher.complete({.id = 0}), "0 predictions");
  CHECK_FAILS(batcher.complete({.id = 0, .predictions = {{{10}}}}), "token id 10");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(steerer)

BOOST_AUTO_TEST_CASE(each_rule_marks_its_tokens) {
  const std::vector<Token> history{1, 2, 3, 4, 4, 1, 2};
  const auto biases = [&](const Rules& rules) {
    const Request request{.end_tokens = {0}, .rules = rules};
    std::map<Token, float> found;
    for (const Bias& bias : Steerer(5).steer(request, history, 3, nullptr).biases)
      found[bias.token] = bias.amount;
    return found;
  };
  using Biases = std::map<Token, float>;
  BOOST_TEST((biases({.presence_penalty = 1, .frequency_penalty = 0.5, .logit_bias = {{4, 3}}}) ==
              Biases{{1, -1.5}, {2, -1.5}, {4, 1}}));
  BOOST_TEST((biases({.no_repeat_ngram = 3}) == Biases{{3, -INFINITY}}));
  BOOST_TEST(biases({.no_repeat_ngram = 4}).empty());
  BOOST_TEST((biases({.min_tokens = 5}) == Biases{{0, -INFINITY}}));
  BOOST_TEST(biases({.min_tokens = 4}).empty());
  BOOST_TEST(
      (biases({.bad_words = {{4}, {1, 2, 0}, {4, 3}}}) == Biases{{0, -INFINITY}, {4, -INFINITY}}));
  // These would leave nothing.
  BOOST_TEST((biases({.no_repeat_ngram = 1, .min_tokens = 5}) ==
              Biases{{0, 0}, {1, 0}, {2, 0}, {3, 0}, {4, 0}}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
