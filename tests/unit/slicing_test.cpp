#include "models/slicing.hpp"

#include <random>

#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

constexpr std::uint32_t head_size = 4;

std::vector<Range> head_ranges(Axis axis, const Heads& heads, const Split& split) {
  const std::uint32_t width = axis == Axis::kv_heads ? heads.kv_width() : heads.query_width();
  return slice({{}, {{axis, width}, {Axis::hidden, 7}}},
               {"attention", AttentionBlock{.heads = heads}}, split)
      .ranges;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(slicing)

BOOST_AUTO_TEST_CASE(the_axes_decide_the_cut) {
  const Extent hidden{Axis::hidden, 6};
  const Extent ffn{Axis::ffn, 100};
  const Block mlp{"mlp", MlpBlock{}};
  const Split split{{3, 1}};
  const Slicing down = slice({{}, {hidden, ffn}}, mlp, split);
  BOOST_TEST((down.dimension == 1U && down.ranges == std::vector<Range>{{0, 75}, {75, 100}}));
  BOOST_TEST((slice({{}, {ffn}}, mlp, split).dimension == 0U));
  BOOST_TEST(!slice({{}, {hidden}}, mlp, split).dimension);
  const TensorSpec table{{}, {{Axis::vocabulary, 10}, hidden}};
  const Split llama2{{1, 1}, Axis::hidden};
  BOOST_TEST((slice(table, {"embed", EmbedBlock{}}, llama2).dimension == 1U));
  BOOST_TEST((slice(table, {"head", HeadBlock{}}, llama2).dimension == 0U));
}

BOOST_AUTO_TEST_CASE(every_rank_has_whole_heads_and_their_keys) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const std::uint32_t kv_heads = 1 + random() % 8;
    const std::uint32_t group = 1 + random() % 6;
    const Heads heads{kv_heads * group, kv_heads, head_size};
    Split split = even_split(1 + random() % heads.query_heads);
    for (std::uint16_t& share : split.shares) share = 1 + random() % (round % 2 == 0 ? 3 : 60000);
    const std::vector<Range> queries = head_ranges(Axis::query_heads, heads, split);
    const std::vector<Range> keys = head_ranges(Axis::kv_heads, heads, split);
    BOOST_REQUIRE(queries.size() == split.shares.size() && keys.size() == queries.size());
    std::uint64_t end = 0;
    for (std::size_t rank = 0; rank < queries.size(); ++rank) {
      const Range query = queries[rank];
      BOOST_REQUIRE(query.begin == end && query.end > end && query.end % head_size == 0);
      end = query.end;
      const Range needed{query.begin / head_size / group * head_size,
                         ((query.end / head_size - 1) / group + 1) * head_size};
      BOOST_REQUIRE(keys[rank] == needed && query.size() % needed.size() == 0);
    }
    BOOST_REQUIRE(end == heads.query_width());
  }
}

BOOST_AUTO_TEST_CASE(a_rank_needs_a_head) {
  CHECK_FAILS(head_ranges(Axis::kv_heads, {9, 3, head_size}, even_split(10)), "at most 9 ranks");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
