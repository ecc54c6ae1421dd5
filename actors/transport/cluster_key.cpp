#include "actors/transport/cluster_key.hpp"

#include <openssl/rand.h>
#include <openssl/sha.h>

#include <cctype>
#include <charconv>
#include <span>

#include "kernels/error.hpp"

namespace troupe {
namespace {

constexpr std::string_view any_version = "troupe-key-v";
constexpr std::string_view prefix = "troupe-key-v1:";

std::string hex(std::span<const unsigned char> bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace

ClusterKey random_key() {
  ClusterKey key;
  if (RAND_priv_bytes(key.bytes.data(), static_cast<int>(key.bytes.size())) != 1)
    fail("OpenSSL has no random numbers for a key");
  return key;
}

std::string format_key(const ClusterKey& key) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(key.bytes.data(), key.bytes.size(), digest.data());
  return fmt::format("{}{}:{}\n", prefix, hex(key.bytes), hex({digest.data(), 4}));
}

ClusterKey parse_key(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    fail("it was saved as UTF-16, not UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::string line;
  for (const unsigned char letter : text) {
    if (std::isspace(letter) == 0) line += static_cast<char>(std::tolower(letter));
  }
  if (line.empty()) fail("it is empty");
  if (!line.starts_with(any_version)) fail("it does not start with \"{}\"", prefix);
  if (!line.starts_with(prefix)) fail("it is damaged, or its format needs a later Troupe");

  ClusterKey key;
  if (line.size() >= prefix.size() + 2 * key.bytes.size()) {
    const char* digits = line.data() + prefix.size();
    for (unsigned char& byte : key.bytes) {
      std::from_chars(digits, digits + 2, byte, 16);
      digits += 2;
    }
  }
  if (line + '\n' != format_key(key)) fail("it is damaged: its checksum does not match");
  return key;
}

}  // namespace troupe
