#pragma once

#include <caf/actor_system.hpp>
#include <caf/io/abstract_broker.hpp>
#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/test_multiplexer.hpp>
#include <caf/io/scribe.hpp>
#include <caf/scheduler/test_coordinator.hpp>
#include <deque>
#include <map>

#include "tests/simulation/network.hpp"

namespace troupe::test {

struct Process;

/// Bytes on their way, or with none, news about their connection.
struct Packet {
  enum class Kind { data, opening, closing } kind;
  Time arrival;
  Bytes bytes;
};

/// One end of a TCP connection.
struct Socket {
  std::size_t host;
  /// The same number names the connection at both ends.
  caf::io::connection_handle handle;
  /// Null at a server until it has accepted.
  Process* process = nullptr;
  Socket* peer = nullptr;
  /// A cut link holds them up, as TCP would send them again.
  std::deque<Packet> incoming;
  bool is_closed = false;
  /// Whether it has told its peer that it is closed, and whether its peer has told it.
  bool has_told = false;
  bool is_told = false;
};

/// One run of a program on a host.
struct Process {
  Process(std::size_t on_host, Time start, std::chrono::milliseconds timeout)
      : host(on_host), clock_time(start), system(System::Mode::simulated, {}, timeout) {}

  std::size_t host;
  /// Where its own clock stands. That moves only when the process runs.
  Time clock_time;
  System system;
  caf::scheduler::test_coordinator& scheduler =
      dynamic_cast<caf::scheduler::test_coordinator&>(system.caf().scheduler());
  caf::io::network::test_multiplexer& multiplexer =
      dynamic_cast<caf::io::network::test_multiplexer&>(system.caf().middleman().backend());
  caf::actor broker =
      system.caf().middleman().named_broker<caf::io::basp_broker>(caf::atom("BASP"));
  /// Those that are open.
  std::vector<Socket*> sockets;
  /// CAF's test sockets connect only to what has been offered in advance: one for each host.
  std::vector<caf::io::connection_handle> offers;
  Time next_timer = Time::max();
  bool listens = false;
  bool is_awake = false;
  bool is_frozen = false;
  bool is_dead = false;
  /// The runner's jobs that came due while it was frozen.
  std::vector<std::function<void()>> held_jobs;
  std::unique_ptr<Runner> runner;
};

}  // namespace troupe::test
