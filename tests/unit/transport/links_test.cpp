#include <malloc.h>

#include <random>

#include "tests/support/checks.hpp"
#include "tests/unit/transport/peer.hpp"
#include "tests/unit/transport/relay.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

bool is_pending(const auto& future) {
  return future.wait_for(0s) == std::future_status::timeout;
}

/// Sends a letter and an answer. Returns the receiver's handle for the sender.
Handle converse(Peer& sender, const Handle& handle, Peer& receiver) {
  sender.post(handle, "ping");
  const Peer::Letter letter = receiver.next_letter();
  BOOST_TEST(letter.text == "ping");
  receiver.post(letter.sender, "pong");
  BOOST_TEST(sender.next_letter().text == "pong");
  return letter.sender;
}

std::string random_text(std::size_t size) {
  std::mt19937 random(size);
  std::string text(size, 0);
  for (char& letter : text) letter = static_cast<char>(random());
  return text;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(links)

BOOST_AUTO_TEST_CASE(messages_of_any_size_arrive_whole_and_in_order) {
  Peer client;
  Peer server;
  const Handle handle = client.connect(server.address());
  const std::size_t sizes[]{0, 1, 16384, 131072, 7, 9'000'000, 131000, 3};
  for (const std::size_t size : sizes) client.post(handle, random_text(size));
  for (const std::size_t size : sizes) BOOST_TEST((server.next_letter().text == random_text(size)));
}

BOOST_AUTO_TEST_CASE(messages_with_handles_and_without_keep_their_order) {
  Peer client;
  Peer server;
  const Handle handle = client.connect(server.address());
  const auto text_of = [](std::size_t index) {
    return std::string(index * 3001, static_cast<char>(index));
  };
  for (std::size_t index = 0; index < 60; ++index)
    client.post(handle, text_of(index), std::vector<Handle>(index % 3, handle));
  for (std::size_t index = 0; index < 60; ++index) {
    const Peer::Letter letter = server.next_letter();
    BOOST_TEST((letter.text == text_of(index)));
    BOOST_TEST(letter.handles.size() == index % 3);
  }
}

BOOST_AUTO_TEST_CASE(a_link_outlasts_changes_of_its_traffic_key) {
  Peer client;
  Peer server;
  const Handle handle = client.connect(server.address());
  const std::string text = random_text(1 << 20);
  for (int round = 0; round < 140; ++round) {
    client.post(handle, text);
    BOOST_TEST((server.next_letter().text == text));
  }
  converse(client, handle, server);
}

BOOST_AUTO_TEST_CASE(another_key_is_named_and_spoils_no_other_link) {
  Peer server;
  Peer client;
  Peer stranger({.key = {{2}}});
  const Handle handle = client.connect(server.address());
  for (const auto& problem : {await(stranger.dial(server.address())).problem,
                              await(client.dial(stranger.address())).problem}) {
    BOOST_TEST(mentions(problem, "another cluster key"));
    BOOST_TEST(is_incompatible(problem));
  }
  converse(client, handle, server);
}

BOOST_AUTO_TEST_CASE(a_server_that_never_answers_holds_up_no_other_connection) {
  Peer client;
  Peer server;
  const ListeningSockets mute = listen_at({"127.0.0.1", 0});
  const auto stuck = client.dial({"127.0.0.1", mute.port});
  converse(client, client.connect(server.address()), server);
  BOOST_TEST(is_pending(stuck));
  const std::string problem = await(server.dial({"127.0.0.1", mute.port}, 200ms)).problem;
  BOOST_TEST(mentions(problem, "does not answer"));
  BOOST_TEST(!is_incompatible(problem));
}

BOOST_AUTO_TEST_CASE(a_peer_is_reached_by_name_and_by_either_family) {
  Peer client;
  Peer server({.address = {every_interface, 0}});
  const std::uint16_t port = server.address().port;
  const Handle handle = client.connect({"localhost", port});
  BOOST_TEST((client.connect({"127.0.0.1", port}) == handle));
  if (is_own_ip_address("::1")) BOOST_TEST((client.connect({"::1", port}) == handle));
  converse(client, handle, server);
  converse(client, client.connect(client.address()), client);
}

BOOST_AUTO_TEST_CASE(a_listener_binds_only_the_address_that_it_is_given) {
  Peer client;
  const Peer server;
  BOOST_TEST(mentions(await(client.dial({"127.0.0.2", server.address().port})).problem,
                      "nothing accepts"));
}

BOOST_AUTO_TEST_CASE(a_restarted_peer_is_a_new_one_that_old_handles_do_not_disturb) {
  Peer client;
  Address address{"127.0.0.1", 0};
  Handle old;
  for (int life = 0; life < 5; ++life) {
    auto server = std::make_unique<Peer>(Peer::Options{.address = address});
    address = server->address();
    const Handle handle = client.connect(address);
    BOOST_TEST((handle != old));
    client.post(old, "for the dead");
    old = handle;
    converse(client, handle, *server);
    auto first = client.watch(handle);
    auto second = client.watch(handle);
    server.reset();
    await(first);
    await(second);
    BOOST_TEST(mentions(await(client.spawn_shard(handle)).problem, "died"));
  }
}

BOOST_AUTO_TEST_CASE(two_peers_may_connect_to_each_other_at_once) {
  for (int round = 0; round < 20; ++round) {
    Peer one;
    Peer other;
    auto forth = one.dial(other.address());
    auto back = other.dial(one.address());
    const Handle to_other = await(forth).actor;
    const Handle to_one = await(back).actor;
    BOOST_TEST((converse(one, to_other, other) == to_one));
    BOOST_TEST((converse(other, to_one, one) == to_other));
  }
}

BOOST_AUTO_TEST_CASE(the_end_with_the_shorter_timeout_notices_a_cut_in_either_direction) {
  for (const bool loses_requests : {true, false}) {
    Peer client({.timeout = 1s});
    Peer server;
    Relay relay(server.address());
    const Handle handle = client.connect(relay.address());
    converse(client, handle, server);
    (loses_requests ? relay.loses_requests : relay.loses_replies) = true;
    await(client.watch(handle));
  }
}

BOOST_AUTO_TEST_CASE(a_new_link_ends_the_one_whose_loss_the_peer_has_missed) {
  Peer client({.timeout = 1s});
  Peer server;
  Relay relay(server.address());
  Handle old = client.connect(relay.address());
  const Handle old_client = converse(client, old, server);
  auto server_notices = server.watch(old_client);
  relay.loses_requests = relay.loses_replies = true;
  await(client.watch(old));
  BOOST_TEST(is_pending(server_notices));

  const Handle handle = client.connect(server.address());
  await(server_notices);
  client.post(old, "for a dead handle");
  old = {};
  BOOST_TEST((converse(client, handle, server) != old_client));
  converse(client, handle, server);
}

BOOST_AUTO_TEST_CASE(a_slow_link_and_an_idle_one_stay_up) {
  Peer client;
  Peer server({.timeout = 1s});
  Relay relay(server.address());
  const Handle handle = client.connect(relay.address());
  const auto down = client.watch(handle);
  std::this_thread::sleep_for(1500ms);
  // Even one TLS record takes longer than the timeout.
  relay.bytes_per_turn = 100;
  client.post(handle, random_text(16000));
  BOOST_TEST((server.next_letter().text == random_text(16000)));
  BOOST_TEST((client.connect(relay.address()) == handle));
  BOOST_TEST(is_pending(down));
  BOOST_TEST(relay.connections == 1);
}

BOOST_AUTO_TEST_CASE(a_handle_from_a_third_process_needs_a_link_of_its_own) {
  Peer middle;
  Peer left;
  Peer right;
  const auto introduce = [&] {
    middle.post(middle.connect(left.address()), "meet", {middle.connect(right.address())});
    return left.next_letter().handles.at(0);
  };
  const Handle unlinked = introduce();
  left.post(unlinked, "through the middle");
  await(left.watch(unlinked));

  const Handle early = introduce();
  BOOST_TEST((left.connect(right.address()) == early));
  converse(left, early, right);
}

BOOST_AUTO_TEST_CASE(peers_that_come_and_go_leave_no_memory_behind) {
  Peer server({.timeout = 5s});
  const auto heap_after = [&](int visits) {
    for (int visit = 0; visit < visits; ++visit) {
      auto client = std::make_unique<Peer>();
      auto down = server.watch(converse(*client, client->connect(server.address()), server));
      client.reset();
      await(down);
    }
    // The last heartbeat timers run out.
    std::this_thread::sleep_for(1200ms);
    return static_cast<std::int64_t>(mallinfo2().uordblks);
  };
  const std::int64_t before = heap_after(30);
  constexpr int visits = 200;
  const std::int64_t growth = heap_after(visits) - before;
  BOOST_TEST_MESSAGE("the heap grew by " << growth << " bytes");
  BOOST_TEST(growth < visits * 400);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
