#pragma once

#include <openssl/bio.h>

#include <memory>
#include <span>
#include <vector>

#include "actors/transport/cluster_key.hpp"
#include "actors/transport/sockets.hpp"

namespace troupe {

/// TLS 1.3 with the cluster key as an external pre-shared key, and a fresh key exchange on top.
class TlsContext {
 public:
  explicit TlsContext(const ClusterKey& key);
  TlsContext(const TlsContext&) = delete;

 private:
  friend class TlsStream;
  ClusterKey key_;
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
};

/// TLS over a non-blocking socket. OpenSSL sees only this object's buffers, so that one system call
/// moves many records. A failure is an Error whose text speaks of the peer as "it".
class TlsStream {
 public:
  enum class Side { client, server };

  /// The most that one call of receive() takes on, and a good amount to write() before a send().
  static constexpr std::size_t batch_bytes = 288 << 10;

  /// The context must last until the handshake has ended.
  TlsStream(const TlsContext& context, Descriptor socket, Side side);
  TlsStream(const TlsStream&) = delete;

  int socket() const { return socket_.number(); }
  const Address& remote() const { return remote_; }

  /// Goes as far as it can. Returns the poll() events to wait for, or 0 once the peer has proved
  /// that it holds the key.
  short shake_hands();
  /// Whether a handshake is past its first message, which takes the key, or a recording, to make.
  bool has_answered() const;

  enum class Received { nothing, bytes, end };
  /// Reads the socket once. Call read() until it gives 0 before calling this again.
  Received receive();
  /// Decrypts what has been received, as far as it fits. Returns the count.
  std::size_t read(std::span<char> plain);
  /// No read() can give more than this.
  std::size_t readable_bytes() const;

  /// Encrypts all of it, for send().
  void write(std::span<const char> plain);
  /// Returns whether all has gone to the socket.
  bool send();

 private:
  static const BIO_METHOD* buffer_method();

  Descriptor socket_;
  Address remote_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
  std::vector<char> incoming_;
  std::span<const char> unread_;
  std::vector<char> outgoing_;
  std::size_t sent_bytes_ = 0;
  std::size_t handshake_bytes_ = 0;
  std::size_t bytes_under_key_ = 0;
};

}  // namespace troupe
