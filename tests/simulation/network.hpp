#pragma once

#include <chrono>
#include <functional>

#include "actors/runner.hpp"
#include "actors/shell/system.hpp"

namespace troupe::test {

using Time = std::chrono::nanoseconds;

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

  System& system(std::size_t host);
  /// Where others find what a host publishes.
  static Address address(std::size_t host);
  void publish(std::size_t host, const Handle& actor);
  /// Runs one job at a time, each taking `job_time`.
  Runner& runner(std::size_t host, Time job_time);

  /// Returns whether `done` held before `limit` had passed.
  bool run_until(const std::function<bool()>& done, Time limit = std::chrono::minutes(1));
  void run_for(Time duration);
  Time now() const;

  /// Bytes between two hosts vanish from now on, and neither is told.
  void cut(std::size_t one, std::size_t other);
  /// A host's connections are reset, as when its process is killed, and it accepts no more.
  void crash(std::size_t host);
  /// Lets a test change the bytes that one host sends to another.
  void tamper(std::size_t from, std::size_t to, std::function<void(Bytes&)> change);

  std::uint64_t bytes_sent(std::size_t from, std::size_t to) const;
  std::uint64_t most_bytes_in_flight(std::size_t from, std::size_t to) const;
  /// A digest of what was delivered where and when.
  std::uint64_t trace() const;

 private:
  struct World;
  std::unique_ptr<World> world_;
};

}  // namespace troupe::test
