#include "actors/transport/tls_scribe.hpp"

#include <caf/io/abstract_broker.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/io/network/event_handler.hpp>

#include "actors/log.hpp"
#include "kernels/error.hpp"

namespace troupe {
namespace {

namespace network = caf::io::network;
using network::operation;

// A larger buffer was for a rare message, and is given back.
constexpr std::size_t kept_buffer_bytes = 16 << 20;

/// Each turn reads or writes one batch, so that bulk data on one link cannot hold up the others.
class TlsScribe final : public caf::io::scribe, network::event_handler {
 public:
  TlsScribe(network::default_multiplexer& loop, std::shared_ptr<TlsStream> stream)
      : scribe(caf::io::connection_handle::from_int(loop.next_endpoint_id())),
        event_handler(loop, stream->socket()),
        stream_(std::move(stream)) {}

  // The stream closes the socket.
  ~TlsScribe() override { fd_ = network::invalid_native_socket; }

  void configure_read(caf::io::receive_policy::config policy) override {
    if (std::exchange(wanted_bytes_, policy.second) == 0) add_to_loop();
  }

  void ack_writes(bool /*enable*/) override {}
  std::vector<char>& wr_buf() override { return queued_; }
  std::vector<char>& rd_buf() override { return received_; }
  std::string addr() const override { return stream_->remote().host; }
  std::uint16_t port() const override { return stream_->remote().port; }

  /// Writes at once, which spares a small message a turn of the loop.
  void flush() override {
    if (detached() || is_writing_ || queued_.empty()) return;
    is_writing_ = true;
    try {
      is_writing_ = !transmit();
    } catch (const Error&) {
      // The broker is in the middle of a handler. It learns of this at the next write.
    }
    if (is_writing_) backend().add(operation::write, fd(), this);
  }

  void graceful_shutdown() override { detach(&backend(), false); }

  void add_to_loop() override {
    activate();
    // The handshake may have read past its end.
    backend().post([self = reference()] { self->guarded([&] { self->deliver(); }); });
  }

  void remove_from_loop() override {
    backend().del(operation::read, fd(), this);
    backend().del(operation::write, fd(), this);
    // The loop holds a plain pointer until the end of its turn.
    backend().post([self = reference()] {});
  }

 private:
  caf::intrusive_ptr<TlsScribe> reference() { return {this}; }

  void removed_from_loop(operation /*kind*/) override {}

  void handle_event(operation kind) override {
    guarded([&] {
      if (kind == operation::write) {
        is_writing_ = !transmit();
        if (!is_writing_) backend().del(operation::write, fd(), this);
        return;
      }
      // What the handshake left comes first.
      if (!has_delivered_) deliver();
      const auto received = kind == operation::read ? stream_->receive() : TlsStream::Received::end;
      if (received == TlsStream::Received::end) return io_failure(&backend(), kind);
      if (received == TlsStream::Received::bytes && !deliver()) consume(&backend(), nullptr, 0);
    });
  }

  template <class Action>
  void guarded(const Action& action) {
    try {
      if (!detached()) action();
    } catch (const Error& error) {
      log_info(fmt::format("lost {}: {}", stream_->remote().text(), error.what()));
      io_failure(&backend(), operation::read);
    }
  }

  /// Returns whether there was anything to deliver.
  bool deliver() {
    has_delivered_ = true;
    bool delivered = false;
    while (!detached()) {
      received_.resize(std::min(wanted_bytes_, stream_->readable_bytes()));
      const std::size_t count = stream_->read(received_);
      if (count == 0) break;
      consume(&backend(), received_.data(), count);
      delivered = true;
    }
    return delivered;
  }

  /// Returns whether all has been sent.
  bool transmit() {
    if (!stream_->send()) return false;
    if (unsent_.empty()) {
      if (sending_.capacity() > kept_buffer_bytes) sending_ = std::vector<char>();
      sending_.clear();
      sending_.swap(queued_);
      unsent_ = sending_;
    }
    if (!unsent_.empty()) unsent_ = unsent_.subspan(stream_->write(unsent_));
    return stream_->send() && unsent_.empty() && queued_.empty();
  }

  std::shared_ptr<TlsStream> stream_;
  std::size_t wanted_bytes_ = 0;
  std::vector<char> received_;
  std::vector<char> queued_;
  std::vector<char> sending_;
  std::span<const char> unsent_;
  bool is_writing_ = false;
  bool has_delivered_ = false;
};

}  // namespace

caf::io::scribe_ptr make_tls_scribe(network::multiplexer& network,
                                    std::shared_ptr<TlsStream> stream) {
  return caf::make_counted<TlsScribe>(dynamic_cast<network::default_multiplexer&>(network),
                                      std::move(stream));
}

}  // namespace troupe
