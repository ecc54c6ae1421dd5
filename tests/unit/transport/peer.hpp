#pragma once

#include <future>

#include "actors/shell/system.hpp"

namespace troupe::test {

constexpr std::chrono::seconds patience{60};

/// The value of a future, or an error if it takes too long.
template <class Future>
auto await(Future&& future) {
  if (future.wait_for(patience) != std::future_status::ready)
    throw std::runtime_error("waited in vain");
  return future.get();
}

/// A real actor system on loopback, with one published actor that a test drives from its thread.
class Peer {
 public:
  struct Options {
    std::chrono::milliseconds timeout = patience * 2;
    ClusterKey key{{1}};
    Address address{"127.0.0.1", 0};
  };

  struct Outcome {
    Handle actor;
    std::string problem;
  };

  struct Letter {
    std::string text;
    Handle sender;
    std::vector<Handle> handles;
  };

  Peer() : Peer(Options()) {}
  explicit Peer(const Options& options);
  ~Peer();

  const Address& address() const { return address_; }
  std::future<Outcome> dial(const Address& address, std::chrono::milliseconds timeout = patience);
  /// Throws if it fails.
  Handle connect(const Address& address);
  std::future<Outcome> spawn_shard(const Handle& node);
  void post(const Handle& receiver, const std::string& text,
            const std::vector<Handle>& handles = {});
  std::future<void> watch(const Handle& actor);
  Letter next_letter();

 private:
  class Probe;
  struct Mailbox;

  std::shared_ptr<Mailbox> mailbox_;
  System system_;
  Handle probe_;
  Address address_;
};

}  // namespace troupe::test
