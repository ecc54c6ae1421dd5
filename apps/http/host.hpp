#pragma once

#include <string>

namespace troupe::http {

/// The numeric address of a name, in IPv4 if it has one.
std::string resolve_host(const std::string& host);

/// Whether a text is a numeric loopback address. It looks nothing up.
bool is_loopback(const std::string& address);

}  // namespace troupe::http
