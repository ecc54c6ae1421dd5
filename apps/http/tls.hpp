#pragma once

#include <openssl/types.h>

#include <string>

namespace troupe::http {

/// Makes a context serve TLS 1.2 or later with a certificate chain and its key, both PEM files.
void set_up_tls(SSL_CTX* context, const std::string& certificate_file, const std::string& key_file);

}  // namespace troupe::http
