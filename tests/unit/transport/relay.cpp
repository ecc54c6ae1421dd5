#include "tests/unit/transport/relay.hpp"

#include <fcntl.h>
#include <sys/socket.h>

namespace troupe::test {

Relay::~Relay() {
  stops_ = true;
  thread_.join();
}

void Relay::run() {
  std::vector<std::pair<Descriptor, Descriptor>> pairs;
  const Flag never;
  const auto pass = [this](const Descriptor& from, const Descriptor& to, bool loses) {
    std::vector<char> bytes(bytes_per_turn);
    const ssize_t count = recv(from.number(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (loses) return;
    if (count == 0) shutdown(to.number(), SHUT_WR);
    if (count > 0) send(to.number(), bytes.data(), count, MSG_NOSIGNAL);
  };
  for (; !stops_; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    if (Descriptor client{accept(listening_.sockets[0].number(), nullptr, nullptr)}) {
      Descriptor server =
          connect_to(target_, {std::chrono::steady_clock::now() + std::chrono::minutes(1), never});
      fcntl(server.number(), F_SETFL, 0);
      pairs.emplace_back(std::move(client), std::move(server));
      ++connections;
    }
    for (const auto& [client, server] : pairs) {
      pass(client, server, loses_requests);
      pass(server, client, loses_replies);
    }
  }
}

}  // namespace troupe::test
