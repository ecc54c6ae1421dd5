#pragma once

#include "apps/server/access.hpp"
#include "apps/server/dispatcher.hpp"

namespace troupe {

/// The server's routes, from the time that the model loads until the last answer has ended. It
/// belongs to the server's thread.
class Api final : public http::Handler {
 public:
  Api(http::Server& server, Access access) : server_(server), access_(std::move(access)) {}

  /// Starts to serve a model, which must outlive this.
  void open(Session& session, const openai::ServedModel& served);
  /// Refuses new requests, and lets running ones go on for a time.
  void shut_down(std::chrono::milliseconds patience);
  /// Why the session has failed, if it has.
  const std::optional<std::string>& failure() const { return failure_; }

  void screen(const http::Request& head, http::Exchange& exchange) override;
  void serve(http::Request request, const std::shared_ptr<http::Exchange>& exchange) override;
  void refuse(const http::Refusal& refusal, http::Exchange& exchange) override;
  void record(const http::Exchange& exchange) override;

 private:
  /// One word, for /health.
  std::string_view condition() const;
  void check_open() const;
  void respond_with_load(const std::shared_ptr<http::Exchange>& exchange);
  void take_news(const Event& event);

  http::Server& server_;
  Access access_;
  Metrics metrics_;
  Session* session_ = nullptr;
  const openai::ServedModel* served_ = nullptr;
  std::optional<Dispatcher> dispatcher_;
  bool is_stopping_ = false;
  std::optional<std::string> failure_;
};

}  // namespace troupe
