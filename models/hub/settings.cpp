#include "models/hub/settings.hpp"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>

#include "kernels/error.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

// A service's unit file or a container's environment passes "~" on unexpanded.
fs::path expand_home(const std::string& path) {
  if (!path.starts_with("~/")) return path;
  const passwd* user = getpwuid(getuid());
  const std::string home = variable("HOME", user != nullptr ? user->pw_dir : "");
  if (home.empty()) fail("cannot find the home folder for {}: set HF_HOME", path);
  return home + path.substr(1);
}

std::string read_token(const std::string& file) {
  std::string token = variable("HF_TOKEN");
  if (token.empty()) std::ifstream(expand_home(file)) >> token;
  // A line break would end the Authorization header and start another.
  std::erase_if(token, [](unsigned char c) { return c <= ' '; });
  return token;
}

std::chrono::seconds read_stall_limit() {
  const std::string text = variable("HF_HUB_DOWNLOAD_TIMEOUT", "30");
  int seconds = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr != end || seconds <= 0) {
    fail("HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of seconds above 0, not \"{}\"", text);
  }
  return std::min<std::chrono::seconds>(std::chrono::seconds(seconds), std::chrono::hours(24));
}

bool is_true(const std::string& value) {
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "on", "yes", "true"},
                             [&](const char* word) { return !strcasecmp(value.c_str(), word); });
}

}  // namespace

HubSettings read_hub_settings() {
  const std::string home =
      variable("HF_HOME", variable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  std::string endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return {.cache = expand_home(variable("HF_HUB_CACHE", home + "/hub")),
          .endpoint = endpoint,
          .token = read_token(variable("HF_TOKEN_PATH", home + "/token")),
          .certificate_file = variable("SSL_CERT_FILE"),
          .stall_limit = read_stall_limit(),
          .offline = is_true(variable("HF_HUB_OFFLINE"))};
}

}  // namespace troupe
