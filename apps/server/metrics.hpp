#pragma once

#include <memory>
#include <string>

#include "engine/batching/options.hpp"

namespace troupe {

/// The memory of this process that is in RAM.
std::uint64_t resident_bytes();

/// What /metrics shows. No label holds anything that a client wrote.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void count_request(std::string_view route, int status, double seconds);
  void count_prompt(std::size_t tokens, std::size_t cached_tokens);
  /// Tokens that came together, `wait_s` after the request or after their choice's last ones.
  void count_tokens(std::size_t tokens, double wait_s, bool are_first);

  /// In Prometheus's text format.
  std::string text(const Load& load, std::uint64_t epoch, bool is_serving) const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace troupe
