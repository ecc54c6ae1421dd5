#include <cmath>

#include "apps/cluster_file.hpp"
#include "messages/messages.hpp"
#include "models/checkpoint/safetensors.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/temp_folder.hpp"
#include "tests/support/tiny_model.hpp"

namespace troupe::test {
namespace {

std::vector<NodeEntry> read_cluster(std::string_view text) {
  const TempFolder folder;
  return read_cluster_file(folder.write("cluster.toml", text)).nodes;
}

StoredTensors parse_header(const std::string& header) {
  static std::string file;
  const std::uint64_t size = header.size();
  file =
      std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + std::string(8, 0);
  return parse_safetensors(file, "w.safetensors").tensors;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(wire)

BOOST_AUTO_TEST_CASE(numbers_and_specs_cross_unchanged) {
  const StepResult result{1, 2, {{{3, -0.0F}, {{4, -INFINITY}, {5, -1e-42F}}}}};
  BOOST_TEST(bits_of(std::get<StepResult>(decode(encode(result))).predictions) ==
             bits_of(result.predictions));

  const Bytes bytes =
      encode(Assignment{.model = tiny_model({.family = "qwen3", .window = 9})->spec});
  const Message message = decode(bytes);
  BOOST_TEST(std::get<AttentionBlock>(std::get<Assignment>(message).model.blocks[1].body).window ==
             9);
  BOOST_TEST((encode(message) == bytes));
}

BOOST_AUTO_TEST_CASE(another_version_or_a_damaged_message_is_refused) {
  const Bytes good =
      encode(Step{.sequences = {{.tokens = {1, 2}, .pages = {0}}}, .residual = {1, 2, 3}});
  for (std::size_t size = 0; size < good.size(); ++size)
    CHECK_FAILS(decode({good.data(), size}), "malformed");
  Bytes changed = good;
  changed.push_back(0);
  CHECK_FAILS(decode(changed), "malformed");
  changed[0] = 99;
  CHECK_FAILS(decode(changed), "protocol version 99");
  const Bytes four_billion_items{good[0], '\xDD', '\xFF', '\xFF', '\xFF', '\xFF'};
  CHECK_FAILS(decode(four_billion_items), "malformed");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(cluster_file)

BOOST_AUTO_TEST_CASE(every_example_loads) {
  std::size_t examples = 0;
  for (const auto& entry : std::filesystem::directory_iterator(TROUPE_CONFIG_FOLDER)) {
    if (entry.path().extension() != ".toml") continue;
    BOOST_TEST(read_cluster_file(entry.path()).nodes.size() >= 2);
    ++examples;
  }
  BOOST_TEST(examples >= 2);
}

BOOST_AUTO_TEST_CASE(settings_are_read_from_a_windows_file) {
  const NodeEntry node = read_cluster(
                             "\xEF\xBB\xBF[[node]]\r\nname = 'a'\r\naddress = 'LocalHost:7001'\r\n"
                             "threads = 3\r\nmemory = '1.5 GiB'\r\n")
                             .at(0);
  BOOST_TEST(node.address.text() == "127.0.0.1:7001");
  BOOST_TEST(node.options.threads == 3);
  BOOST_TEST(node.options.limit_bytes == 3ULL << 29);
}

BOOST_AUTO_TEST_CASE(a_mistake_is_named_with_its_line) {
  const std::string node = "[[node]]\nname = 'a'\naddress = '[::1]:7001'\n";
  BOOST_TEST(!read_cluster(node).at(0).options.trusts_network);
  BOOST_TEST(read_cluster("trusted_network = true\n" + node).at(0).options.trusts_network);
  CHECK_FAILS(read_cluster("trusted_network = 1\n" + node), "line 1: trusted_network must be");
  CHECK_FAILS(read_cluster(node + "treads = 2"), "line 4: unknown key \"treads\"");
  CHECK_FAILS(read_cluster(node + "threads = -2"), "line 4: threads must be");
  CHECK_FAILS(read_cluster(node + "memory = '8'"), "line 4: memory \"8\" must be");
  CHECK_FAILS(read_cluster(node + "device = cpu"), "line 4: not valid");
  CHECK_FAILS(read_cluster(node + node), "line 4: two nodes have the name a");
  CHECK_FAILS(read_cluster(node + "[[nodes]]"), "line 4: unknown key \"nodes\"");
  CHECK_FAILS(read_cluster("[node]\nname = 'a'"), "double brackets");
  CHECK_FAILS(read_cluster("[[node]]\nname = 'a'"), "line 1: node a has no address");
  CHECK_FAILS(read_cluster("[[node]]\naddress = '0.0.0.0:1'"),
              "line 2: address \"0.0.0.0:1\" names no machine");
  CHECK_FAILS(read_cluster("[[node]]\naddress = '127.0.0.1:70000'"), "HOST:PORT");
  CHECK_FAILS(read_cluster(""), "no nodes");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(safetensors)

BOOST_AUTO_TEST_CASE(a_header_cannot_point_outside_its_file) {
  const auto entry = [](const char* shape, const char* offsets) {
    return fmt::format(R"({{"dtype": "F16", "shape": [{}], "data_offsets": [{}]}})", shape,
                       offsets);
  };
  const auto parse = [&](const char* shape, const char* offsets) {
    return parse_header(R"({"a": )" + entry("2", "0, 4") + R"(, "b": )" + entry(shape, offsets) +
                        "}");
  };
  BOOST_TEST(parse("1, 2", "4, 8").at("b").bytes.size() == 4);
  CHECK_FAILS(parse("3", "4, 10"), "truncated");
  CHECK_FAILS(parse("2", "2, 6"), "overlap");
  CHECK_FAILS(parse("2", "8, 4"), "data_offsets");
  CHECK_FAILS(parse("-2", "4, 8"), "shape");
  CHECK_FAILS(parse("9223372036854775809, 2", "4, 8"), "shape and dtype need");
  CHECK_FAILS(parse_header(R"({"a": 1})"), "tensor a");
  const TempFolder folder;
  CHECK_FAILS(Checkpoint(folder.write("w", "version https://git-lfs.github.com/spec/v1")),
              "git lfs pull");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
