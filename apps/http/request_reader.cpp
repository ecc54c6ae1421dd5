#include "apps/http/request_reader.hpp"

#include <fmt/core.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <charconv>

namespace troupe::http {
namespace {

namespace beast = boost::beast::http;

std::string_view view(boost::beast::string_view text) {
  return {text.data(), text.size()};
}

std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string path;
  for (std::size_t at = 0; at < target.size(); ++at) {
    const char* digits = target.data() + at + 1;
    unsigned char byte = 0;
    const bool is_escape = target[at] == '%' && at + 2 < target.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    path += is_escape ? static_cast<char>(byte) : target[at];
    if (is_escape) at += 2;
  }
  return path;
}

Refusal body_too_large() {
  return {413, fmt::format("the request's body is larger than {} MiB", max_body_bytes >> 20)};
}

}  // namespace

struct RequestReader::Parser : beast::request_parser<beast::string_body> {};

RequestReader::RequestReader() : parser_(std::make_unique<Parser>()) {
  parser_->header_limit(max_head_bytes);
  parser_->body_limit(max_body_bytes);
}

RequestReader::~RequestReader() = default;

bool RequestReader::read_head(std::string& input) {
  if (!parser_->got_some()) input.erase(0, input.find_first_not_of("\r\n"));
  feed(input);
  if (!parser_->is_header_done()) return false;
  const auto& head = parser_->get();
  request.method = view(head.method_string());
  request.path = path_of(view(head.target()));
  for (const auto& field : head)
    request.headers.emplace_back(lower_case(view(field.name_string())), view(field.value()));
  const bool is_modern = head.version() >= 11;
  manners = {
      .keeps_alive = is_modern && parser_->keep_alive(),
      .reads_chunks = is_modern,
      .wants_body = head.method() != beast::verb::head,
      .awaits_continue = is_modern && lower_case(request.header("expect")) == "100-continue"};

  if (head.count(beast::field::host) > 1 || (is_modern && head.count(beast::field::host) == 0))
    throw Refusal(400, "the request needs exactly one Host header");
  // A proxy could take such a body to end elsewhere than we do.
  const std::size_t codings = head.count(beast::field::transfer_encoding);
  if (codings > 1 || (codings == 1 && lower_case(request.header("transfer-encoding")) != "chunked"))
    throw Refusal(400, "the only Transfer-Encoding that is supported is chunked");
  if (const std::string coding = lower_case(request.header("content-encoding"));
      !coding.empty() && coding != "identity") {
    throw Refusal(415, "Content-Encoding is not supported; send the body uncompressed");
  }
  // Beast 1.74 forgets its own verdict when it stops after the head.
  if (parser_->content_length().value_or(0) > max_body_bytes) throw body_too_large();
  parser_->eager(true);
  return true;
}

bool RequestReader::read_body(std::string& input) {
  feed(input);
  if (!is_done()) return false;
  request.body = std::move(parser_->get().body());
  return true;
}

bool RequestReader::is_done() const {
  return parser_->is_done();
}

std::size_t RequestReader::body_bytes() const {
  return parser_->get().body().size();
}

void RequestReader::feed(std::string& input) {
  if (input.empty() || is_done()) return;
  boost::beast::error_code error;
  input.erase(0, parser_->put(boost::asio::buffer(input), error));
  // Beast sets no limit on a chunk's extensions or on trailers.
  const bool is_waiting = error == beast::error::need_more;
  if (error == beast::error::header_limit || (is_waiting && input.size() > max_head_bytes)) {
    throw Refusal(
        431, fmt::format("the request's headers are larger than {} KiB", max_head_bytes >> 10));
  }
  if (error == beast::error::body_limit) throw body_too_large();
  if (error && !is_waiting) throw Refusal(400, "the request is not valid HTTP: " + error.message());
}

std::string_view reason_phrase(int status) {
  return view(beast::obsolete_reason(beast::int_to_status(status)));
}

}  // namespace troupe::http
