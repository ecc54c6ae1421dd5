#include "actors/transport/tls.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "actors/transport/problems.hpp"
#include "kernels/error.hpp"

namespace troupe {
namespace {

constexpr std::string_view key_identity = "troupe";
// A handshake takes under 2 kB each way, even with a post-quantum key share.
constexpr std::size_t handshake_buffer_bytes = 4 << 10;
constexpr std::size_t max_handshake_bytes = 16 << 10;
// RFC 8446, 5.5 limits what AES-GCM may encrypt under one key, and OpenSSL never changes it by
// itself. This is far below the limit, so that every load of a model takes that path.
constexpr std::size_t max_bytes_under_key = 64 << 20;

unsigned copy_key(SSL* tls, unsigned char* target, unsigned room) {
  const auto& key = static_cast<ClusterKey*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls)))->bytes;
  if (room < key.size()) return 0;
  std::ranges::copy(key, target);
  return key.size();
}

unsigned offer_key(SSL* tls, const char* /*hint*/, char* identity, unsigned identity_room,
                   unsigned char* key, unsigned room) {
  identity[key_identity.copy(identity, identity_room - 1)] = '\0';
  return copy_key(tls, key, room);
}

unsigned find_key(SSL* tls, const char* identity, unsigned char* key, unsigned room) {
  return identity != nullptr && identity == key_identity ? copy_key(tls, key, room) : 0;
}

/// Empties this thread's error queue, which would otherwise make healthy connections fail.
std::string take_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  switch (ERR_GET_REASON(code)) {
    // The server's view, then the client's: OpenSSL's versions differ in the alert that they send.
    case SSL_R_BINDER_DOES_NOT_VERIFY:
    case SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER:
    case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
      return fmt::format("{}; copy the same key file to every machine", another_key);
    case SSL_R_WRONG_VERSION_NUMBER:
    case SSL_R_HTTP_REQUEST:
    case SSL_R_UNSUPPORTED_PROTOCOL:
      return fmt::format("{} (no TLS 1.3): it is another program or an older Troupe",
                         another_protocol);
    case SSL_R_NO_SHARED_CIPHER:
    case SSL_R_NO_SUITABLE_SIGNATURE_ALGORITHM:
    case SSL_R_CERTIFICATE_VERIFY_FAILED:
      return fmt::format("{} (TLS without a cluster key)", another_protocol);
    default:
      const char* reason = ERR_reason_error_string(code);
      return fmt::format("TLS failed ({})", reason != nullptr ? reason : "no reason given");
  }
}

bool would_block() {
  return errno == EAGAIN || errno == EINTR;
}

}  // namespace

TlsContext::TlsContext(const ClusterKey& key)
    : key_(key), context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  SSL_CTX* context = context_.get();
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") != 1) {
    fail("cannot set up TLS 1.3: {}", take_error());
  }
  SSL_CTX_set_app_data(context, &key_);
  SSL_CTX_set_psk_client_callback(context, offer_key);
  SSL_CTX_set_psk_server_callback(context, find_key);

  SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
}

const BIO_METHOD* TlsStream::buffer_method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "troupe");
    BIO_meth_set_read(made, [](BIO* bio, char* target, int room) {
      std::span<const char>& unread = static_cast<TlsStream*>(BIO_get_data(bio))->unread_;
      BIO_clear_retry_flags(bio);
      if (unread.empty()) {
        BIO_set_retry_read(bio);
        return -1;
      }
      const std::size_t count = std::min<std::size_t>(room, unread.size());
      std::memcpy(target, unread.data(), count);
      unread = unread.subspan(count);
      return static_cast<int>(count);
    });
    BIO_meth_set_write(made, [](BIO* bio, const char* source, int count) {
      std::vector<char>& outgoing = static_cast<TlsStream*>(BIO_get_data(bio))->outgoing_;
      outgoing.insert(outgoing.end(), source, source + count);
      return count;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return made;
  }();
  return method;
}

TlsStream::TlsStream(const TlsContext& context, Descriptor socket, Side side)
    : socket_(std::move(socket)),
      remote_(remote_address(socket_)),
      tls_(SSL_new(context.context_.get()), SSL_free),
      incoming_(handshake_buffer_bytes) {
  BIO* bio = tls_ ? BIO_new(buffer_method()) : nullptr;
  if (bio == nullptr) throw Error(take_error());
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(tls_.get(), bio, bio);
  (side == Side::client ? SSL_set_connect_state : SSL_set_accept_state)(tls_.get());
  // No authority is trusted, and a server has no certificate, so none can stand in for the key.
  if (side == Side::client) SSL_set_verify(tls_.get(), SSL_VERIFY_PEER, nullptr);
  const int on = 1;
  setsockopt(socket_.number(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

short TlsStream::shake_hands() {
  if (SSL_is_init_finished(tls_.get()) == 0) {
    if (receive() == Received::end) fail("it closed the connection during the TLS handshake");
    handshake_bytes_ += unread_.size();
    if (handshake_bytes_ > max_handshake_bytes) fail("its TLS handshake is too long");
    ERR_clear_error();
    const int status = SSL_do_handshake(tls_.get());
    if (status != 1 && SSL_get_error(tls_.get(), status) != SSL_ERROR_WANT_READ) {
      const std::string reason = take_error();
      // The alert tells the peer why.
      ::send(socket(), outgoing_.data() + sent_bytes_, outgoing_.size() - sent_bytes_,
             MSG_NOSIGNAL);
      throw Error(reason);
    }
  }
  if (!send()) return POLLOUT;
  if (SSL_is_init_finished(tls_.get()) == 0) return POLLIN;
  if (SSL_session_reused(tls_.get()) != 1) fail("it has not proved that it holds the cluster key");
  return 0;
}

bool TlsStream::has_answered() const {
  return SSL_session_reused(tls_.get()) == 1;
}

TlsStream::Received TlsStream::receive() {
  if (SSL_is_init_finished(tls_.get()) == 1) incoming_.resize(batch_bytes);
  const ssize_t count = recv(socket(), incoming_.data(), incoming_.size(), 0);
  if (count <= 0) return count < 0 && would_block() ? Received::nothing : Received::end;
  unread_ = {incoming_.data(), static_cast<std::size_t>(count)};
  return Received::bytes;
}

std::size_t TlsStream::read(std::span<char> plain) {
  ERR_clear_error();
  std::size_t total = 0;
  while (total < plain.size()) {
    std::size_t count = 0;
    if (SSL_read_ex(tls_.get(), plain.data() + total, plain.size() - total, &count) != 1) {
      const int status = SSL_get_error(tls_.get(), 0);
      if (status == SSL_ERROR_WANT_READ) break;
      if (status == SSL_ERROR_ZERO_RETURN) fail("it closed the connection");
      throw Error(take_error());
    }
    total += count;
  }
  return total;
}

std::size_t TlsStream::readable_bytes() const {
  // OpenSSL holds at most one record, whole or in part.
  return unread_.size() + SSL3_RT_MAX_PLAIN_LENGTH;
}

void TlsStream::write(std::span<const char> plain) {
  ERR_clear_error();
  if ((bytes_under_key_ += plain.size()) > max_bytes_under_key) {
    bytes_under_key_ = plain.size();
    if (SSL_key_update(tls_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) != 1) throw Error(take_error());
  }
  std::size_t count = 0;
  if (SSL_write_ex(tls_.get(), plain.data(), plain.size(), &count) != 1) throw Error(take_error());
}

bool TlsStream::send() {
  if (outgoing_.empty()) return true;
  const ssize_t count = ::send(socket(), outgoing_.data() + sent_bytes_,
                               outgoing_.size() - sent_bytes_, MSG_NOSIGNAL);
  if (count < 0 && !would_block()) fail("the connection failed ({})", std::strerror(errno));
  sent_bytes_ += std::max<ssize_t>(count, 0);
  if (sent_bytes_ < outgoing_.size()) return false;
  outgoing_.clear();
  sent_bytes_ = 0;
  return true;
}

}  // namespace troupe
