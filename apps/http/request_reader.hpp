#pragma once

#include <memory>

#include "apps/http/message.hpp"

namespace troupe::http {

constexpr std::size_t max_head_bytes = 32 << 10;
constexpr std::size_t max_body_bytes = 16 << 20;

/// How a client wants to be answered.
struct Manners {
  bool keeps_alive = false;
  bool reads_chunks = false;
  bool wants_body = true;
  bool awaits_continue = false;
};

/// Parses one request as its bytes come. Both reads remove what they use from `input`, return
/// whether their part is whole, and throw a Refusal.
class RequestReader {
 public:
  RequestReader();
  ~RequestReader();

  bool read_head(std::string& input);
  bool read_body(std::string& input);

  bool is_done() const;
  std::size_t body_bytes() const;

  Request request;
  Manners manners;

 private:
  void feed(std::string& input);

  struct Parser;
  std::unique_ptr<Parser> parser_;
};

std::string_view reason_phrase(int status);

}  // namespace troupe::http
