#pragma once

#include <functional>
#include <future>
#include <list>

#include "actors/transport/tls.hpp"

namespace troupe {

/// Makes connections, each on a thread of its own, so that none waits for another.
class Dialler {
 public:
  /// Gets a stream whose peer has proved the key, or none and the reason.
  using Done = std::function<void(std::shared_ptr<TlsStream> stream, std::string problem)>;

  explicit Dialler(const TlsContext& context) : context_(context) {}
  /// Cuts short the attempts that are under way.
  ~Dialler() { cancelled_.raise(); }

  /// Calls `done` on the attempt's thread.
  void dial(const Address& address, std::chrono::nanoseconds timeout, const Done& done);

 private:
  const TlsContext& context_;
  Flag cancelled_;
  std::list<std::future<void>> attempts_;
};

}  // namespace troupe
