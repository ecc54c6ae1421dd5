#pragma once

#include <array>
#include <optional>
#include <set>

#include "apps/http/exchange.hpp"
#include "apps/http/socket.hpp"

namespace troupe::http {

class Connection;

/// What a server's connections have in common.
struct Commons {
  Handler& handler;
  std::chrono::milliseconds client_timeout;
  std::set<std::shared_ptr<Connection>> connections;
  /// The large bodies of all requests that have not ended.
  std::size_t body_bytes = 0;
  /// Runs when the last connection has closed.
  std::function<void()> on_empty;
};

/// Serves a client's requests in turn. A read always waits, which is how a disconnect shows at
/// once.
class Connection final : Wire, public std::enable_shared_from_this<Connection> {
 public:
  Connection(std::unique_ptr<Socket> socket, Commons& commons)
      : socket_(std::move(socket)), commons_(commons) {}

  /// Without room, it refuses its first request.
  void start(bool has_room);
  /// Closes after the current request, or now if there is none.
  void retire();
  void close();

  /// Since when it has been the client's turn; the end of time while it is ours.
  Socket::Time waiting_since() const;

 private:
  enum class Phase { idle, head, body, answering, flushing, lingering, closed };

  void send(std::string bytes) override;
  void end_exchange() override;

  void enter(Phase phase, std::chrono::milliseconds patience);
  void read();
  void take_input();
  void take_request();
  void count_body(std::size_t bytes);
  void refuse(const Refusal& refusal);
  void write();
  void on_flushed();
  void set_deadline(Socket::Time deadline);
  void on_alarm();

  std::unique_ptr<Socket> socket_;
  Commons& commons_;
  Phase phase_ = Phase::idle;
  Socket::Time phase_start_;
  bool has_room_ = true;
  bool is_retiring_ = false;

  std::array<char, 16 << 10> block_;
  std::string input_;
  std::optional<RequestReader> reader_;
  std::size_t counted_body_bytes_ = 0;
  std::shared_ptr<Exchange> exchange_;

  std::string writing_;
  std::size_t written_ = 0;
  std::string queued_;

  // The alarm is moved only to an earlier time, so that a token costs no timer.
  Socket::Time deadline_ = Socket::Time::max();
  Socket::Time alarm_ = Socket::Time::max();
};

}  // namespace troupe::http
