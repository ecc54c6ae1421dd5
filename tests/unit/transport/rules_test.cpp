#include "actors/transport/liveness.hpp"
#include "apps/cluster_file.hpp"
#include "apps/key_file.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/temp_folder.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

constexpr Liveness::Time start{1000s};

/// When a peer that says no more is condemned, if checks run on time.
Liveness::Time condemned_at(Liveness liveness) {
  for (;;) {
    const Liveness::Time now = liveness.due();
    if (!liveness.check(now)) return now;
  }
}

// The key is 32 zeros, whose SHA-256 starts so. Every later release must read this.
const std::string stored_key = "troupe-key-v1:" + std::string(64, '0') + ":66687aad\n";

}  // namespace

BOOST_AUTO_TEST_SUITE(liveness)

BOOST_AUTO_TEST_CASE(a_peer_is_down_exactly_one_timeout_after_its_last_byte) {
  Liveness liveness({4s}, start);
  liveness.hear(start + 123ms);
  BOOST_TEST((condemned_at(liveness) == start + 4123ms));
}

BOOST_AUTO_TEST_CASE(heartbeats_suit_the_shorter_timeout) {
  Liveness liveness({60s}, start);
  liveness.learn_peer_timeout(1s, start);
  BOOST_TEST((liveness.due() == start + 200ms));
  BOOST_TEST((condemned_at(liveness) == start + 60s));
}

BOOST_AUTO_TEST_CASE(time_spent_suspended_counts_against_nobody) {
  Liveness liveness({4s}, start);
  const Liveness::Time woken = start + 1h;
  BOOST_TEST(!liveness.is_unheard(1h, woken));
  BOOST_TEST(liveness.check(woken));
  BOOST_TEST(!liveness.is_unheard(1h, woken));
  BOOST_TEST((condemned_at(liveness) > woken + 3s));
  BOOST_TEST((condemned_at(liveness) <= woken + 4s));
}

BOOST_AUTO_TEST_CASE(only_an_impatient_end_gives_up_on_a_deaf_or_silent_peer) {
  for (const bool is_patient : {false, true}) {
    Liveness liveness({4s, is_patient}, start);
    Liveness::Time now = start;
    while ((now = liveness.due()) < start + 1min) {
      if (!is_patient) liveness.hear(now);
      BOOST_TEST(liveness.check(now));
    }
    BOOST_TEST(!liveness.is_unheard(3999ms, now));
    BOOST_TEST(liveness.is_unheard(4s, now) == !is_patient);
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(cluster_key)

BOOST_AUTO_TEST_CASE(a_key_survives_editors) {
  BOOST_TEST(format_key({}) == stored_key);
  const ClusterKey key = random_key();
  BOOST_TEST((key.bytes != random_key().bytes));
  std::string line = format_key(key);
  line.pop_back();
  std::string capitals = line;
  for (char& letter : capitals) letter = static_cast<char>(std::toupper(letter));
  for (const std::string& text : {line, "\xEF\xBB\xBF" + line + "\r\n", " " + capitals + "\n\n"})
    BOOST_TEST((parse_key(text).bytes == key.bytes));
}

BOOST_AUTO_TEST_CASE(any_damage_is_refused) {
  for (std::size_t index = 0; index + 1 < stored_key.size(); ++index) {
    std::string changed = stored_key;
    changed[index] = changed[index] == '3' ? '4' : '3';
    BOOST_CHECK_THROW(parse_key(changed), Error);
    BOOST_CHECK_THROW(parse_key(stored_key.substr(0, index)), Error);
  }
  CHECK_FAILS(parse_key("troupe-key-v2:00"), "later Troupe");
  CHECK_FAILS(parse_key("\xFF\xFEt"), "UTF-16");
}

BOOST_AUTO_TEST_CASE(a_bad_file_is_named_with_the_remedy) {
  using std::filesystem::perms;
  const TempFolder folder;
  CHECK_FAILS(read_key_file(folder.path() / "none"), "troupe init");
  CHECK_FAILS(read_key_file(folder.path()), "cannot be read");
  const auto path = folder.write("key", stored_key);
  permissions(path, perms(0644));
  CHECK_FAILS(read_key_file(path), "(mode 0644); run `chmod 600 " + path.string());
  permissions(path, perms(0440));
  BOOST_TEST((read_key_file(path).bytes == ClusterKey().bytes));
  permissions(path, perms(0600));
  CHECK_FAILS(read_key_file(folder.write("key", std::string(9999, ' '))), "too long; copy");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(cluster_file)

BOOST_AUTO_TEST_CASE(any_host_is_an_address) {
  for (const char* text : {"10.0.0.5:1", "gpu-box.lan:7001", "[fd00::5]:1", "[fe80::1%enP1]:1"})
    BOOST_TEST(parse_address(text).text() == text);
  BOOST_TEST(parse_address("GPU-Box:1").host == "gpu-box");
  for (const char* text : {":1", "box", "box:", "a b:1", "http://box:1", "[::1]", "a\"\n:1"})
    CHECK_FAILS(parse_address(text), "HOST:PORT");
}

BOOST_AUTO_TEST_CASE(paths_start_at_the_file) {
  const TempFolder folder;
  const auto read = [&](const std::string& above, const std::string& below) {
    return read_cluster_file(
        folder.write("a.toml", above + "[[node]]\nname = 'a'\naddress = 'a:1'\n" + below));
  };
  BOOST_TEST(read("", "").key_file == folder.path() / "cluster.key");
  BOOST_TEST(read("key_file = 'k'\n", "").key_file == folder.path() / "k");
  BOOST_TEST(read("key_file = '/etc/k'\n", "").key_file == "/etc/k");
  BOOST_TEST(!read("", "").nodes[0].cache_bytes);
  BOOST_TEST((read("", "cache_size = 0").nodes[0].cache_bytes == 0));
  BOOST_TEST((read("", "cache_size = '2GB'").nodes[0].cache_bytes == 2'000'000'000));
  BOOST_TEST((read("", "cache_dir = 'c'").nodes[0].cache_folder == (folder.path() / "c").string()));
  CHECK_FAILS(read("", "key_file = 'k'"), "above the first [[node]]");
  CHECK_FAILS(read("", "cache_size = 'GB'"), "line 4: cache_size \"GB\" must be");
  CHECK_FAILS(read("", "memory = '0GB'"), "more than 0");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
