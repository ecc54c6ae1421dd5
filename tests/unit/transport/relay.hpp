#pragma once

#include <atomic>
#include <thread>

#include "actors/transport/sockets.hpp"

namespace troupe::test {

/// Passes TCP connections on to an address on loopback, as a network that a test can spoil.
class Relay {
 public:
  explicit Relay(Address target) : target_(std::move(target)) {}
  ~Relay();

  Address address() const { return {"127.0.0.1", listening_.port}; }

  /// Whatever goes that way vanishes, a connection's end too.
  std::atomic<bool> loses_requests = false;
  std::atomic<bool> loses_replies = false;
  /// The most that passes each way in 10 ms.
  std::atomic<std::size_t> bytes_per_turn = 1 << 16;
  std::atomic<int> connections = 0;

 private:
  void run();

  Address target_;
  ListeningSockets listening_ = listen_at({"127.0.0.1", 0});
  std::atomic<bool> stops_ = false;
  std::thread thread_{[this] { run(); }};
};

}  // namespace troupe::test
