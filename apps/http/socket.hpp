#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>

namespace troupe::http {

/// A client's byte stream, plain or TLS, with a timer. No callback runs within the call that gave
/// it.
class Socket {
 public:
  using Time = std::chrono::steady_clock::time_point;
  /// Takes the number of bytes moved, which is 0 once the stream has ended.
  using Moved = std::function<void(std::size_t)>;

  virtual ~Socket() = default;

  virtual std::string peer() const = 0;
  /// One read and one write may wait at a time.
  virtual void read(std::span<char> space, Moved done) = 0;
  virtual void write(std::string_view bytes, Moved done) = 0;
  /// Tells the client that no more will come.
  virtual void end_output(std::function<void()> done) = 0;
  /// Replaces the alarm that was set before.
  virtual void set_alarm(Time time, std::function<void()> ring) = 0;
  virtual void close() = 0;
};

}  // namespace troupe::http
