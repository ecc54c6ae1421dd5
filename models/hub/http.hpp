#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "kernels/error.hpp"
#include "models/hub/settings.hpp"

namespace troupe {

/// A failure that another try may not meet: a cut, a stall, a busy server.
class TransientError : public Error {
 public:
  using Error::Error;
};

/// Blocking HTTP requests that follow redirects and share their connections.
/// Each returns the final status, and throws if no whole answer arrives.
class HttpClient {
 public:
  /// Takes the next bytes of a body, and their position in the file.
  using Sink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

  explicit HttpClient(const HubSettings& settings);

  long head(const std::string& url, std::chrono::seconds limit);

  /// Asks for a file from `offset` on; a server may send it from 0. No error page reaches `sink`.
  long get(const std::string& url, std::uint64_t offset, const Sink& sink);

  /// A header of the last request's final answer, or an empty text.
  std::string header(const char* name) const;

  /// As header(), but from the first answer along the redirects that has it.
  std::string first_header(const char* name) const;

 private:
  long perform(const std::string& url);

  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace troupe
