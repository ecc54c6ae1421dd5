#pragma once

#include <chrono>
#include <functional>

#include "actors/runner.hpp"
#include "actors/shell/system.hpp"

namespace troupe::test {

using Time = std::chrono::nanoseconds;

/// The silence after which a simulated process gives up a link.
constexpr std::chrono::seconds node_timeout{4};

struct LinkModel {
  Time latency = std::chrono::milliseconds(1);
  double bytes_per_s = 125e6;
};

/// Several actor systems in one thread, under virtual time, speaking the real wire protocol. The
/// seed chooses which actor runs next and adds jitter to links. One seed always gives one trace.
class Network {
 public:
  Network(std::size_t hosts, std::uint32_t seed, LinkModel links = {});
  ~Network();

  /// These are of the process that a host runs now.
  System& system(std::size_t host);
  void publish(std::size_t host, const Handle& actor);
  /// Runs one job at a time, each taking `job_time`.
  Runner& runner(std::size_t host, Time job_time);
  /// Where others find what a host publishes.
  static Address address(std::size_t host);

  /// Returns whether `done` held before `limit` had passed.
  bool run_until(const std::function<bool()>& done, Time limit = std::chrono::minutes(1));
  void run_for(Time duration);
  /// Runs an action later, outside any actor.
  void after(Time delay, std::function<void()> action);
  Time now() const;

  /// Nothing gets through until the link is healed, and neither end is told.
  void cut(std::size_t one, std::size_t other);
  void cut_one_way(std::size_t from, std::size_t to);
  void heal(std::size_t one, std::size_t other);
  /// Sets both directions.
  void shape(std::size_t one, std::size_t other, LinkModel model);
  /// Breaks the connections between two hosts, and loses what is on its way. The first is told at
  /// once, and the second when it next sends.
  void reset(std::size_t first, std::size_t second);
  /// Lets a test change the bytes that one host sends to another.
  void tamper(std::size_t from, std::size_t to, std::function<void(Bytes&)> change);

  /// As when a host's process is killed: its connections are closed, and new ones refused.
  void crash(std::size_t host);
  /// The process dies, and its host says nothing until it is restarted.
  void power_off(std::size_t host);
  /// Gives a host whose process has died a new one, with no actors.
  void restart(std::size_t host);
  bool is_dead(std::size_t host) const;
  /// As SIGSTOP and SIGCONT.
  void freeze(std::size_t host);
  void thaw(std::size_t host);

  std::uint64_t bytes_sent(std::size_t from, std::size_t to) const;
  std::uint64_t most_bytes_in_flight(std::size_t from, std::size_t to) const;
  /// A digest of what was delivered where and when.
  std::uint64_t trace() const;

 private:
  struct World;
  std::unique_ptr<World> world_;
};

}  // namespace troupe::test
