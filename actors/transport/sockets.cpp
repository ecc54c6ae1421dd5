#include "actors/transport/sockets.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <thread>

#include "kernels/error.hpp"

namespace troupe {
namespace {

using SteadyClock = std::chrono::steady_clock;

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* data() { return reinterpret_cast<sockaddr*>(&storage); }

  Descriptor open_socket() const {
    return Descriptor(socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  }

  /// Both families keep it in the same place.
  in_port_t& port() { return reinterpret_cast<sockaddr_in*>(&storage)->sin_port; }
};

/// With AI_NUMERICHOST it never blocks, and gives nothing for a name.
std::vector<Endpoint> resolve(const Address& address, int flags = 0) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int status =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &first);
  if (status != 0 && flags == AI_NUMERICHOST) return {};
  if (status != 0) fail("its name cannot be resolved ({})", gai_strerror(status));
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    Endpoint& endpoint = endpoints.emplace_back();
    endpoint.size = entry->ai_addrlen;
    std::memcpy(&endpoint.storage, entry->ai_addr, endpoint.size);
  }
  freeaddrinfo(first);
  return endpoints;
}

/// getaddrinfo() cannot be interrupted, so it gets a thread that can be left behind.
std::vector<Endpoint> resolve_by(const Address& address, const Deadline& deadline) {
  if (auto numeric = resolve(address, AI_NUMERICHOST); !numeric.empty()) return numeric;
  std::packaged_task<std::vector<Endpoint>()> lookup([address] { return resolve(address); });
  auto endpoints = lookup.get_future();
  const auto finished = std::make_shared<Flag>();
  std::thread([lookup = std::move(lookup), finished]() mutable {
    lookup();
    finished->raise();
  }).detach();
  if (!deadline.await(finished->number(), POLLIN)) fail("its name was not resolved in time");
  return endpoints.get();
}

/// Returns an errno, or 0.
int connect_by(const Descriptor& socket, Endpoint& endpoint, const Deadline& deadline) {
  if (!socket) return errno;
  if (connect(socket.number(), endpoint.data(), endpoint.size) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (!deadline.await(socket.number(), POLLOUT)) return ETIMEDOUT;
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket.number(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

/// Returns an errno, or 0. It fills in a port of 0.
int listen_on(const Descriptor& socket, Endpoint& endpoint) {
  if (!socket) return errno;
  const int on = 1;
  const int off = 0;
  setsockopt(socket.number(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (endpoint.storage.ss_family == AF_INET6)
    setsockopt(socket.number(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  const bool listens = bind(socket.number(), endpoint.data(), endpoint.size) == 0 &&
                       listen(socket.number(), SOMAXCONN) == 0 &&
                       getsockname(socket.number(), endpoint.data(), &endpoint.size) == 0;
  return listens ? 0 : errno;
}

}  // namespace

Flag::Flag() : event_(eventfd(0, EFD_CLOEXEC)) {
  if (!event_) fail("cannot open a descriptor: {}", std::strerror(errno));
}

void Flag::raise() const {
  eventfd_write(event_.number(), 1);
}

int milliseconds_until(SteadyClock::time_point time) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(time - SteadyClock::now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT32_MAX));
}

bool Deadline::await(int descriptor, short events) const {
  pollfd polled[]{{descriptor, events, 0}, {cancelled.number(), POLLIN, 0}};
  while (poll(polled, 2, milliseconds_until(time)) < 0 && errno == EINTR) {
  }
  return polled[0].revents != 0 && polled[1].revents == 0;
}

Descriptor connect_to(const Address& address, const Deadline& deadline) {
  std::vector<Endpoint> endpoints = resolve_by(address, deadline);
  int error = 0;
  auto untried = std::ssize(endpoints);
  for (Endpoint& endpoint : endpoints) {
    // An address that swallows packets must leave time for the others.
    const auto now = SteadyClock::now();
    const Deadline share{now + (deadline.time - now) / untried--, deadline.cancelled};
    Descriptor socket = endpoint.open_socket();
    const int outcome = connect_by(socket, endpoint, share);
    if (outcome == 0) return socket;
    if (error != ECONNREFUSED) error = outcome;
  }
  if (error == ECONNREFUSED) fail("nothing accepts connections there");
  if (error == ETIMEDOUT) fail("it does not answer");
  fail("the connection failed ({})", std::strerror(error));
}

ListeningSockets listen_at(const Address& address) try {
  ListeningSockets listening{.port = address.port};
  for (Endpoint& endpoint : resolve(address)) {
    endpoint.port() = htons(listening.port);
    Descriptor socket = endpoint.open_socket();
    const int error = listen_on(socket, endpoint);
    if (error == EAFNOSUPPORT && address.host == every_interface)
      return listen_at({"0.0.0.0", address.port});
    if (error == EAFNOSUPPORT || error == EADDRNOTAVAIL) continue;
    // A hosts file may give one address twice.
    if (error == EADDRINUSE && !listening.sockets.empty()) continue;
    if (error == EADDRINUSE) fail("the port is in use, so stop its user or choose another");
    if (error != 0) fail("{}", std::strerror(error));
    listening.port = ntohs(endpoint.port());
    listening.sockets.push_back(std::move(socket));
  }
  if (listening.sockets.empty())
    fail("this machine has no such address; 0.0.0.0 or [::] stands for all that it has");
  return listening;
} catch (const Error& error) {
  fail("cannot listen on {}: {}", address.text(), error.what());
}

bool is_own_ip_address(const std::string& host) {
  std::vector<Endpoint> endpoints = resolve({host, 0}, AI_NUMERICHOST);
  return !endpoints.empty() &&
         bind(endpoints[0].open_socket().number(), endpoints[0].data(), endpoints[0].size) == 0;
}

Address remote_address(const Descriptor& socket) {
  Endpoint endpoint;
  char text[NI_MAXHOST] = "unknown";
  if (getpeername(socket.number(), endpoint.data(), &endpoint.size) == 0)
    getnameinfo(endpoint.data(), endpoint.size, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  std::string_view host = text;
  constexpr std::string_view mapped_ipv4 = "::ffff:";
  if (host.starts_with(mapped_ipv4)) host.remove_prefix(mapped_ipv4.size());
  return {std::string(host), ntohs(endpoint.port())};
}

}  // namespace troupe
