#pragma once

#include "kernels/cuda/gpus.hpp"
#include "tests/fake_cuda/machine.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/pipeline.hpp"

namespace troupe::test {

/// Gives each case a new fake machine, and checks what the case leaves on it.
struct FakeGpus {
  FakeGpus() { fake::install({}); }
  ~FakeGpus() { replace_machine({}); }

  static void replace_machine(const fake::Machine& machine) {
    BOOST_TEST(fake::tally().hangs == 0);
    BOOST_TEST(fake::tally().live_objects == 0);
    fake::install(machine);
  }

  static int calls(const std::string& function) { return fake::tally().calls[function]; }

  static std::unique_ptr<Device> open(std::string_view switches) {
    return cuda::open_gpu(0, switches, false);
  }

  /// A greedy, a sampled and a penalised request. The longest crosses a page as it decodes.
  static std::vector<Request> requests() {
    return {{0, random_tokens(62, 101, 1), 5, false, 2},
            {1, random_tokens(3, 101, 2), 3, true, 0, {.temperature = 1, .top_k = 9, .seed = 1}},
            {2, random_tokens(9, 101, 3), 6, false, 0, {.repetition_penalty = 3}}};
  }

  static std::vector<std::uint32_t> all_bits(const Answers& answers) {
    std::vector<Prediction> all;
    for (const auto& [sequence, answer] : answers)
      all.insert(all.end(), answer.begin(), answer.end());
    return bits_of(all);
  }

  /// What requests() give with one step at a time, launched kernel by kernel.
  std::vector<std::uint32_t> plain_bits() const {
    const auto device = open("one-slot,no-graphs,no-cublas,no-dependent-launch");
    return all_bits(Pipeline(*device, *model).serve(requests()));
  }

  std::shared_ptr<const Model> model =
      tiny_model({.family = "qwen3", .hidden = 36, .heads{2, 1, 16}, .ffn = 40, .layers = 2});
};

}  // namespace troupe::test
