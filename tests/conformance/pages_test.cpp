// Page copies, shared pages, rotary offsets and FP8 pages.

#include <cmath>

#include "kernels/cost.hpp"
#include "kernels/fp8.hpp"
#include "tests/conformance/devices.hpp"
#include "tests/conformance/reference.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/pipeline.hpp"

namespace troupe::test {
namespace {

const std::vector<Token> text = random_tokens(page_tokens + 12, TinyShape{}.vocabulary, 1);

/// Each layer rotates by frequencies of its own, under a scale that would show if applied twice.
std::shared_ptr<const Model> model_of(DType type, KvType kv_type, std::uint32_t layers = 2) {
  const auto model = std::const_pointer_cast<Model>(
      tiny_model({.type = type, .hidden = 32, .heads{4, 2, 18}, .ffn = 24, .layers = layers}));
  model->spec.kv_type = kv_type;
  float stretch = 1;
  for (Block& block : model->spec.blocks) {
    auto* attention = std::get_if<AttentionBlock>(&block.body);
    if (attention == nullptr) continue;
    stretch *= 0.7F;
    for (float& frequency : attention->rope.frequencies) frequency *= stretch;
    attention->rope.scale = 1.3F;
  }
  return model;
}

/// The text's first page.
SequenceStep opening(std::vector<std::uint32_t> pages, std::uint32_t offset = 0) {
  const auto position = static_cast<std::uint32_t>((pages.size() - 1) * page_tokens);
  return {.first_position = position,
          .tokens = {text.begin(), text.begin() + page_tokens},
          .pages = std::move(pages),
          .dropped_tokens = offset};
}

/// The rest, where each row scores its own token.
SequenceStep ending(std::vector<std::uint32_t> pages, std::uint32_t offset = 0) {
  const std::vector tokens(text.begin() + page_tokens, text.end());
  return {.first_position = page_tokens,
          .tokens = tokens,
          .pages = std::move(pages),
          .targets = tokens,
          .dropped_tokens = offset};
}

/// A model on two shards, with a layer on each if it has two.
class Shards {
 public:
  Shards(const DeviceKind& kind, const Model& model, std::uint32_t cut = 3)
      : device_(kind.open(2)),
        first_(load_executor(*device_, model, {0, cut}, pages)),
        second_(load_executor(*device_, model, {cut, whole_model(model.spec).end_block}, pages)) {}

  std::vector<Prediction> run(std::vector<SequenceStep> sequences,
                              std::vector<PageCopy> copies = {}) {
    Step step{.sequences = std::move(sequences), .copies = std::move(copies)};
    run_step(first_, step);
    return run_step(second_, step).value().predictions;
  }

 private:
  static constexpr std::uint32_t pages = 6;

  std::unique_ptr<Device> device_;
  Executor first_;
  Executor second_;
};

Rows reference_of(const Model& model) {
  return run_reference(model, whole_model(model.spec), text, {});
}

double mean_error(const std::vector<Prediction>& predictions, const Rows& expected) {
  double sum = 0;
  for (std::size_t row = page_tokens; row < text.size(); ++row)
    sum += std::abs(predictions.at(row - page_tokens).chosen.logprob - expected[row][text[row]]);
  return sum / static_cast<double>(predictions.size());
}

struct Storage {
  DType type;
  KvType kv_type;
  double tolerance;
};

template <class Check>
void for_each_storage(std::uint32_t layers, const Check& check) {
  for (const auto& [type, kv_type, tolerance] : {Storage{DType::f32, KvType::native, 1e-4},
                                                 {DType::bf16, KvType::native, 0.02},
                                                 {DType::f16, KvType::fp8, 0.12}}) {
    const auto model = model_of(type, kv_type, layers);
    const Rows expected = reference_of(*model);
    for (const DeviceKind& kind : device_kinds()) {
      BOOST_TEST_CONTEXT(kind.name << " within " << tolerance)
      check(kind, *model, expected, tolerance);
    }
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(conformance)

BOOST_AUTO_TEST_CASE(copied_and_shared_pages_give_the_bits_of_the_original) {
  for_each_storage(
      2, [](const DeviceKind& kind, const Model& model, const Rows& expected, double tolerance) {
        Shards shards(kind, model);
        shards.run({opening({0})});
        const auto original = shards.run({ending({0, 1})});
        BOOST_TEST(mean_error(original, expected) < tolerance);
        // Each copy needs the one before it, and the step then writes over the page in the middle.
        const auto both = shards.run({ending({3, 2}), ending({3, 0})}, {{0, 2}, {2, 3}, {1, 0}});
        BOOST_TEST(bits_of(std::span(both).first(original.size())) == bits_of(original));
        BOOST_TEST(bits_of(std::span(both).last(original.size())) == bits_of(original));
      });
}

BOOST_AUTO_TEST_CASE(shifted_keys_meet_offset_queries_however_far_the_window_has_moved) {
  for_each_storage(
      2, [](const DeviceKind& kind, const Model& model, const Rows& expected, double tolerance) {
        for (const auto& [cut, offset] : {std::pair{3U, 192U}, {1U, (1U << 31) - 64}}) {
          Shards shards(kind, model, cut);
          shards.run({opening({0}), opening({1}, offset)});
          BOOST_TEST(mean_error(shards.run({ending({1, 2}, offset)}), expected) < tolerance);
          BOOST_TEST(mean_error(shards.run({ending({3, 2}, offset)}, {{0, 3, offset}}), expected) <
                     tolerance);
          BOOST_TEST(mean_error(shards.run({ending({0, 2}, offset)}), expected) > 2 * tolerance);
        }
      });
}

BOOST_AUTO_TEST_CASE(an_offset_rotates_as_far_as_a_position) {
  // The keys of a first layer do not depend on the page before them.
  for_each_storage(
      1, [](const DeviceKind& kind, const Model& model, const Rows& expected, double tolerance) {
        Shards shards(kind, model);
        shards.run({opening({0}), opening({0, 1})});
        BOOST_TEST(mean_error(shards.run({ending({1, 2}, page_tokens)}), expected) < tolerance);
      });
}

BOOST_AUTO_TEST_CASE(fp8_pages_take_a_byte_per_value_and_round_as_the_reference_does) {
  const auto model = model_of(DType::f32, KvType::fp8);
  const auto native = model_of(DType::f32, KvType::native);
  const auto page_bytes = [](const ModelSpec& spec) {
    return footprint_of(lower(spec, whole_model(spec)).list).page_bytes;
  };
  BOOST_TEST(4 * page_bytes(model->spec) == page_bytes(native->spec));
  const Rows rounded = reference_of(*model);
  const Rows exact = reference_of(*native);
  for (const DeviceKind& kind : device_kinds()) {
    Shards shards(kind, *model);
    const auto predictions = shards.run({opening({0}), ending({0, 1})});
    BOOST_TEST(mean_error(predictions, rounded) < 0.1 * mean_error(predictions, exact), kind.name);
  }
}

BOOST_AUTO_TEST_CASE(fp8_rounds_to_nearest_even_and_saturates) {
  std::size_t wrong = 0;
  // Every BF16 value, among which are all ties, and the floats on either side.
  for (std::uint32_t high = 0; high < 1U << 16; ++high) {
    for (const std::uint32_t low : {0U, 1U, 0xFFFFU}) {
      const auto value = std::bit_cast<float>(high << 16 | low);
      const float stored = from_fp8(to_fp8(value));
      wrong += (std::isnan(value) ? std::isnan(stored) : stored == nearest_fp8(value)) ? 0 : 1;
    }
  }
  BOOST_TEST(wrong == 0);
}

BOOST_AUTO_TEST_CASE(a_key_that_is_not_a_number_is_not_lost_in_its_page) {
  for_each_storage(1, [](const DeviceKind& kind, const Model& model, const Rows&, double) {
    const auto device = kind.open(1);
    Executor executor = load_executor(*device, model, {1, whole_model(model.spec).end_block}, 1);
    std::vector<float> input(2 * model.spec.hidden, 0.5);
    input[0] = NAN;
    const auto* bytes = reinterpret_cast<const char*>(input.data());
    Step step{.sequences = {{.tokens = {0, 0}, .pages = {0}, .samples = 1}},
              .residual = {bytes, bytes + input.size() * sizeof(float)}};
    CHECK_FAILS(run_step(executor, step), "not finite");
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
