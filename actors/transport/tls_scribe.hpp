#pragma once

#include <caf/io/network/default_multiplexer.hpp>
#include <caf/io/network/event_handler.hpp>
#include <caf/io/scribe.hpp>
#include <deque>

#include "actors/transport/tls.hpp"

namespace troupe {

/// Lets a broker use a stream whose handshake has ended. For the network's thread only. Each turn
/// reads or writes one batch, so that bulk data on one link cannot hold up the others.
///
/// Its deliveries are empty, whatever the read policy. They say that bytes have come, which the
/// broker then reads from stream() into their final place.
class TlsScribe final : public caf::io::scribe, caf::io::network::event_handler {
 public:
  TlsScribe(caf::io::network::multiplexer& loop, std::shared_ptr<TlsStream> stream);
  ~TlsScribe() override;

  TlsStream& stream() { return *stream_; }
  /// Sends these after what wr_buf() holds, without copying them there.
  void queue(std::vector<char> bytes);

  void configure_read(caf::io::receive_policy::config policy) override;
  void ack_writes(bool /*enable*/) override {}
  std::vector<char>& wr_buf() override { return written_; }
  std::vector<char>& rd_buf() override { return nothing_; }
  std::string addr() const override { return stream_->remote().host; }
  std::uint16_t port() const override { return stream_->remote().port; }
  void flush() override;
  void graceful_shutdown() override { detach(&backend(), false); }
  void add_to_loop() override;
  void remove_from_loop() override;

 private:
  void removed_from_loop(caf::io::network::operation /*kind*/) override {}
  void handle_event(caf::io::network::operation kind) override;
  void deliver();
  void queue_written();
  /// Returns whether all has been sent.
  bool transmit();

  std::shared_ptr<TlsStream> stream_;
  std::vector<char> nothing_;
  std::vector<char> written_;
  std::deque<std::vector<char>> queued_;
  /// How much of the first of them has been encrypted.
  std::size_t taken_bytes_ = 0;
  bool is_reading_ = false;
  bool is_writing_ = false;
  bool has_delivered_ = false;
};

}  // namespace troupe
