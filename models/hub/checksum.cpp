#include "models/hub/checksum.hpp"

#include <openssl/evp.h>

#include <memory>

#include "kernels/error.hpp"
#include "models/files/mapped_file.hpp"
#include "models/hub/names.hpp"

namespace troupe {
namespace {

constexpr std::size_t piece_bytes = 8 << 20;

std::string hex_digest(const EVP_MD* algorithm, std::string_view prefix, std::string_view mapped) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  if (!context || EVP_DigestInit(context.get(), algorithm) != 1) {
    fail("OpenSSL cannot compute {}", EVP_MD_get0_name(algorithm));
  }
  EVP_DigestUpdate(context.get(), prefix.data(), prefix.size());
  for (std::size_t offset = 0; offset < mapped.size(); offset += piece_bytes) {
    const std::string_view piece = mapped.substr(offset, piece_bytes);
    EVP_DigestUpdate(context.get(), piece.data(), piece.size());
    release_pages(piece);
  }
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_DigestFinal(context.get(), digest, &size);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex;
}

}  // namespace

bool matches_etag(const std::filesystem::path& path, std::string_view etag) {
  const MappedFile file(path);
  if (is_hex(etag, sha256_digits)) return hex_digest(EVP_sha256(), "", file.bytes()) == etag;
  if (!is_hex(etag, sha1_digits)) return true;
  const std::string git_header = fmt::format("blob {}{}", file.bytes().size(), '\0');
  return hex_digest(EVP_sha1(), git_header, file.bytes()) == etag;
}

}  // namespace troupe
