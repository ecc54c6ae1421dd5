#pragma once

#include "apps/http/exchange.hpp"

namespace troupe {

/// Who may use a server. Its checks throw a Refusal.
class Access {
 public:
  /// `host` is what the server was told to listen on. Without a key, that is a loopback address.
  Access(std::string_view key, std::string_view host, const std::vector<std::string>& origins,
         bool uses_tls);

  /// Keeps out the web pages of other origins, and adds CORS headers for those that are allowed.
  void check_origin(const http::Request& request, http::Exchange& exchange) const;
  void check_key(const http::Request& request) const;

 private:
  bool is_local_name(std::string_view host) const;

  std::string key_;
  std::string host_;
  std::vector<std::string> origins_;
  std::string scheme_;
};

}  // namespace troupe
