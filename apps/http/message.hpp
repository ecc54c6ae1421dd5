#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  /// The value of the header with this lower-case name, or an empty text.
  std::string_view header(std::string_view name) const;

  std::string method;
  /// Percent-decoded, and without the query.
  std::string path;
  Headers headers;
  std::string body;
};

struct Response {
  int status = 200;
  std::string body;
  std::string_view content_type = "application/json";
};

/// Why a request is refused. The text is for the client, and never for the log.
class Refusal : public std::runtime_error {
 public:
  Refusal(int given_status, const std::string& text, std::string given_parameter = {},
          std::string given_code = {})
      : std::runtime_error(text),
        status(given_status),
        parameter(std::move(given_parameter)),
        code(std::move(given_code)) {}

  int status;
  /// The part of the request at fault, and a name for the fault. Either may be empty.
  std::string parameter;
  std::string code;
};

std::string lower_case(std::string_view text);

}  // namespace troupe::http
