#pragma once

#include <chrono>
#include <functional>

#include "apps/http/request_reader.hpp"

namespace troupe::http {

/// The status that the log gives a request whose client left, or stopped reading.
constexpr int client_gone = 499;

/// What an exchange needs of its connection.
class Wire {
 public:
  virtual void send(std::string bytes) = 0;
  virtual void end_exchange() = 0;

 protected:
  ~Wire() = default;
};

/// One request and its response. It belongs to the server's thread. Once the response has ended or
/// the client has gone, its calls do nothing.
class Exchange {
 public:
  Exchange(Wire& wire, std::string client) : peer(std::move(client)), wire_(&wire) {}

  void respond(Response response);

  /// Sends a piece of an event stream, after the head if it is the first.
  void stream(std::string_view piece);
  void end_stream();

  bool is_open() const { return wire_ != nullptr; }
  bool is_streaming() const { return status == 200 && is_open(); }

  /// The connection calls this when the client has gone.
  void abandon();

  const std::string peer;
  const std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  Manners manners;
  /// Further headers of the response.
  Headers headers;
  /// It runs if the client goes before the response has ended.
  std::function<void()> on_abandon;

  /// What the log says: the handler's name for the request, how it ended, and the handler's note.
  std::string_view route = "other";
  int status = 0;
  std::string note;

 private:
  std::string head(std::string_view content_type) const;
  void end();

  Wire* wire_;
};

/// What a server does with requests. Every call comes on the server's thread.
class Handler {
 public:
  /// Sees a request before its body. It may respond, or throw a Refusal.
  virtual void screen(const Request& head, Exchange& exchange) = 0;
  /// Responds now or later, or throws a Refusal.
  virtual void serve(Request request, const std::shared_ptr<Exchange>& exchange) = 0;
  virtual void refuse(const Refusal& refusal, Exchange& exchange) = 0;
  /// Called once for each exchange, when it has ended.
  virtual void record(const Exchange& exchange) = 0;

 protected:
  ~Handler() = default;
};

}  // namespace troupe::http
