#pragma once

#include <chrono>
#include <vector>

#include "actors/transport/descriptor.hpp"
#include "messages/address.hpp"

namespace troupe {

/// A flag that one thread raises, for good, and others can poll() for.
class Flag {
 public:
  Flag();
  void raise() const;
  int number() const { return event_.number(); }

 private:
  Descriptor event_;
};

/// When a wait must end: at a time, or as soon as a flag is raised.
struct Deadline {
  std::chrono::steady_clock::time_point time;
  const Flag& cancelled;

  /// Returns whether the descriptor became ready for poll()'s `events` in time.
  bool await(int descriptor, short events) const;
};

/// What poll() needs in order to wait until then.
int milliseconds_until(std::chrono::steady_clock::time_point time);

// All sockets are non-blocking.

/// Tries each address that the host has. An error's text reads on from "cannot reach it: ".
Descriptor connect_to(const Address& address, const Deadline& deadline);

struct ListeningSockets {
  std::vector<Descriptor> sockets;
  std::uint16_t port = 0;
};

/// Listens at each address of this machine that the host has. `every_interface` covers IPv4 too.
ListeningSockets listen_at(const Address& address);

/// Whether the host is an IP address, not a name, and belongs to this machine.
bool is_own_ip_address(const std::string& host);

Address remote_address(const Descriptor& socket);

}  // namespace troupe
