#include "messages/address.hpp"

#include <arpa/inet.h>
#include <strings.h>

#include <charconv>

#include "kernels/error.hpp"

namespace troupe {
namespace {

bool is_loopback(const std::string& host) {
  in_addr v4{};
  in6_addr v6{};
  return (inet_pton(AF_INET, host.c_str(), &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
         (inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

}  // namespace

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

Address parse_address(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::string_view port = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  Address address{std::string(host)};
  const auto [end, problem] = std::from_chars(port.begin(), port.end(), address.port);
  if (problem != std::errc() || end != port.end()) {
    fail("address \"{}\" must be HOST:PORT, such as 127.0.0.1:7001", text);
  }
  if (strcasecmp(address.host.c_str(), "localhost") == 0) address.host = "127.0.0.1";
  if (!is_loopback(address.host)) {
    fail(
        "address \"{}\" is not on loopback. Links between nodes are not authenticated, so use "
        "127.0.0.1",
        text);
  }
  return address;
}

}  // namespace troupe
