#include "apps/http/connection.hpp"

#include <utility>

namespace troupe::http {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Longer than clients and proxies keep a connection, so that they are the ones to close it.
constexpr std::chrono::milliseconds keep_alive = 75s;
constexpr std::size_t least_body_bytes_per_ms = 4;
// Small requests go on being served while large ones fill the budget.
constexpr std::size_t small_body_bytes = 64 << 10;
constexpr std::size_t all_bodies_bytes = 512 << 20;
constexpr std::size_t max_pipelined_bytes = 256 << 10;
constexpr std::size_t max_unread_bytes = 64 << 20;

}  // namespace

void Connection::start(bool has_room) {
  has_room_ = has_room;
  enter(Phase::idle, commons_.client_timeout);
  read();
}

void Connection::retire() {
  is_retiring_ = true;
  if (exchange_) exchange_->manners.keeps_alive = false;
  if (phase_ == Phase::idle || phase_ == Phase::lingering) close();
}

void Connection::close() {
  if (std::exchange(phase_, Phase::closed) == Phase::closed) return;
  const auto self = shared_from_this();
  socket_->close();
  count_body(0);
  if (const auto exchange = std::exchange(exchange_, nullptr)) {
    exchange->abandon();
    commons_.handler.record(*exchange);
  }
  commons_.connections.erase(self);
  if (commons_.connections.empty() && commons_.on_empty) commons_.on_empty();
}

Socket::Time Connection::waiting_since() const {
  const bool is_ours = phase_ == Phase::answering || phase_ == Phase::flushing;
  return is_ours ? Socket::Time::max() : phase_start_;
}

void Connection::enter(Phase phase, std::chrono::milliseconds patience) {
  phase_ = phase;
  phase_start_ = Clock::now();
  set_deadline(phase_start_ + patience);
}

void Connection::read() {
  socket_->read(block_, [this, self = shared_from_this()](std::size_t bytes) {
    if (bytes == 0 || phase_ == Phase::closed) return close();
    input_.append(block_.data(), bytes);
    take_input();
    if (phase_ != Phase::closed) read();
  });
}

void Connection::take_input() try {
  if (phase_ == Phase::idle && !input_.empty()) {
    reader_.emplace();
    exchange_ = std::make_shared<Exchange>(static_cast<Wire&>(*this), socket_->peer());
    enter(Phase::head, commons_.client_timeout);
  }
  if (phase_ == Phase::head || phase_ == Phase::body) return take_request();
  if (input_.size() > max_pipelined_bytes) is_retiring_ = true;
  if (is_retiring_) input_.clear();
} catch (const Refusal& refusal) {
  refuse(refusal);
} catch (const std::exception& error) {
  refuse({500, error.what()});
}

void Connection::take_request() {
  const auto exchange = exchange_;
  const bool keeps_alive = has_room_ && !is_retiring_;
  if (phase_ == Phase::head) {
    if (!reader_->read_head(input_)) return;
    exchange->manners = reader_->manners;
    // A response that comes before the body ends the connection.
    exchange->manners.keeps_alive &= keeps_alive && reader_->is_done();
    commons_.handler.screen(reader_->request, *exchange);
    if (!exchange->is_open()) return;
    if (!has_room_) throw Refusal(503, "the server has too many connections; try again shortly");
    if (reader_->manners.awaits_continue) send("HTTP/1.1 100 Continue\r\n\r\n");
    enter(Phase::body, commons_.client_timeout);
  }
  if (!reader_->read_body(input_)) {
    const std::size_t bytes = reader_->body_bytes();
    count_body(bytes > small_body_bytes ? bytes : 0);
    if (counted_body_bytes_ > 0 && commons_.body_bytes > all_bodies_bytes)
      throw Refusal(503, "the server holds too many large requests; try again shortly");
    const auto earned = phase_start_ + std::chrono::milliseconds(bytes / least_body_bytes_per_ms);
    return set_deadline(std::min(Clock::now(), earned) + commons_.client_timeout);
  }
  exchange->manners.keeps_alive = keeps_alive && reader_->manners.keeps_alive;
  phase_ = Phase::answering;
  deadline_ = Socket::Time::max();
  commons_.handler.serve(std::move(reader_->request), exchange);
}

void Connection::count_body(std::size_t bytes) {
  commons_.body_bytes += bytes - std::exchange(counted_body_bytes_, bytes);
}

void Connection::refuse(const Refusal& refusal) {
  if (const auto exchange = exchange_) commons_.handler.refuse(refusal, *exchange);
}

void Connection::send(std::string bytes) {
  if (writing_.empty()) {
    writing_ = std::move(bytes);
    write();
  } else if (queued_.size() > max_unread_bytes) {
    // The caller is in the midst of its work, so the close comes later.
    set_deadline(Socket::Time());
  } else {
    queued_ += bytes;
  }
}

void Connection::end_exchange() {
  const auto exchange = std::exchange(exchange_, nullptr);
  if (!exchange->manners.keeps_alive) is_retiring_ = true;
  phase_ = Phase::flushing;
  count_body(0);
  commons_.handler.record(*exchange);
  if (writing_.empty()) on_flushed();
}

void Connection::write() {
  set_deadline(Clock::now() + commons_.client_timeout);
  const auto done = [this, self = shared_from_this()](std::size_t bytes) {
    if (bytes == 0 || phase_ == Phase::closed || deadline_ == Socket::Time()) return close();
    written_ += bytes;
    if (written_ == writing_.size()) {
      // A swap frees the memory of a large response, which an assignment may keep.
      std::string().swap(writing_);
      writing_.swap(queued_);
      written_ = 0;
    }
    writing_.empty() ? on_flushed() : write();
  };
  socket_->write(std::string_view(writing_).substr(written_), done);
}

void Connection::on_flushed() {
  if (phase_ == Phase::answering) deadline_ = Socket::Time::max();
  if (phase_ != Phase::flushing) return;
  const bool has_read_all = reader_->is_done();
  reader_.reset();
  if (!is_retiring_) {
    enter(Phase::idle, keep_alive);
    return take_input();
  }
  // To close on a client that is still sending would reset the connection, and lose the response.
  enter(Phase::lingering, commons_.client_timeout);
  socket_->end_output([=, self = shared_from_this()] {
    if (has_read_all) self->close();
  });
}

void Connection::set_deadline(Socket::Time deadline) {
  deadline_ = deadline;
  if (deadline >= alarm_) return;
  alarm_ = deadline;
  socket_->set_alarm(deadline, [self = shared_from_this()] { self->on_alarm(); });
}

void Connection::on_alarm() {
  alarm_ = Socket::Time::max();
  if (phase_ == Phase::closed) return;
  if (Clock::now() < deadline_) return set_deadline(deadline_);
  if (phase_ != Phase::head && phase_ != Phase::body) return close();
  set_deadline(Clock::now() + commons_.client_timeout);
  refuse({408, "the request came too slowly"});
}

}  // namespace troupe::http
