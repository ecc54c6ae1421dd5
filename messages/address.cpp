#include "messages/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "kernels/error.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_host_letters = 253;

bool is_name_or_ipv4(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  });
}

/// With an interface after a percent sign, if it is link-local.
bool is_ipv6(const std::string& host) {
  const std::size_t percent = host.find('%');
  in6_addr parsed{};
  return host.find('\0') == std::string::npos &&
         inet_pton(AF_INET6, host.substr(0, percent).c_str(), &parsed) == 1 &&
         (percent == std::string::npos || is_name_or_ipv4(host.substr(percent + 1)));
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
  if (problem != std::errc() || end != port.end() || host.size() > max_host_letters ||
      !(is_name_or_ipv4(host) || is_ipv6(address.host))) {
    fail("address \"{}\" must be HOST:PORT, such as 10.0.0.5:7001, box:7001 or [fd00::5]:7001",
         text);
  }
  // An interface's name keeps its case.
  for (char& letter : address.host) {
    if (letter == '%') break;
    letter = static_cast<char>(std::tolower(letter));
  }
  if (address.host == "localhost") address.host = "127.0.0.1";
  return address;
}

}  // namespace troupe
