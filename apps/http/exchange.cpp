#include "apps/http/exchange.hpp"

#include <fmt/chrono.h>

#include <utility>

namespace troupe::http {

void Exchange::respond(Response response) {
  if (!is_open()) return;
  status = response.status;
  if (status != 204) headers.emplace_back("Content-Length", std::to_string(response.body.size()));
  if (!manners.wants_body) response.body.clear();
  response.body.insert(0, head(response.content_type));
  wire_->send(std::move(response.body));
  end();
}

void Exchange::stream(std::string_view piece) {
  if (!is_open()) return;
  std::string bytes;
  if (status == 0) {
    status = 200;
    if (manners.reads_chunks) headers.emplace_back("Transfer-Encoding", "chunked");
    // Or nginx would hold the tokens back.
    headers.emplace_back("X-Accel-Buffering", "no");
    bytes = head("text/event-stream; charset=utf-8");
  }
  if (!piece.empty())
    bytes += manners.reads_chunks ? fmt::format("{:x}\r\n{}\r\n", piece.size(), piece)
                                  : std::string(piece);
  if (!bytes.empty()) wire_->send(std::move(bytes));
}

void Exchange::end_stream() {
  if (!is_open()) return;
  if (manners.reads_chunks) wire_->send("0\r\n\r\n");
  end();
}

void Exchange::abandon() {
  wire_ = nullptr;
  status = client_gone;
  if (on_abandon) std::exchange(on_abandon, nullptr)();
}

std::string Exchange::head(std::string_view content_type) const {
  std::string text = fmt::format(
      "HTTP/1.1 {} {}\r\nDate: {:%a, %d %b %Y %T} GMT\r\nContent-Type: {}\r\n"
      "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n{}",
      status, reason_phrase(status), fmt::gmtime(std::time(nullptr)), content_type,
      manners.keeps_alive ? "" : "Connection: close\r\n");
  for (const auto& [name, value] : headers) text += fmt::format("{}: {}\r\n", name, value);
  return text + "\r\n";
}

void Exchange::end() {
  on_abandon = nullptr;
  std::exchange(wire_, nullptr)->end_exchange();
}

}  // namespace troupe::http
