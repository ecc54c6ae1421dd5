#include "models/hub/http.hpp"

#include <curl/curl.h>

#include <exception>

namespace troupe {
namespace {

constexpr long max_redirects = 10;

long status_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

struct Body {
  CURL* curl;
  const HttpClient::Sink& sink;
  std::uint64_t asked_offset;
  std::uint64_t received_bytes = 0;
  std::exception_ptr failure;
};

std::size_t receive(char* data, std::size_t /*one*/, std::size_t size, Body* body) {
  const long status = status_of(body->curl);
  if (status != 200 && status != 206) return size;
  try {
    body->sink((status == 206 ? body->asked_offset : 0) + body->received_bytes, {data, size});
  } catch (...) {
    // An exception must not unwind through libcurl.
    body->failure = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
  body->received_bytes += size;
  return size;
}

}  // namespace

HttpClient::HttpClient(const HubSettings& settings) : curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (curl == nullptr) fail("cannot start libcurl");
  const long stall_s = settings.stall_limit.count();
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "troupe");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, max_redirects);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  // Without this, a time limit still waits for a name look-up that hangs.
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, stall_s);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_s);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  if (!settings.certificate_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificate_file.c_str());
  }
  if (!settings.token.empty()) {
    // libcurl keeps credentials from a redirect to another host, port or scheme.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
  }
}

long HttpClient::head(const std::string& url, std::chrono::seconds limit) {
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_RANGE, nullptr);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(limit.count()));
  return perform(url);
}

long HttpClient::get(const std::string& url, std::uint64_t offset, const Sink& sink) {
  CURL* curl = curl_.get();
  Body body{curl, sink, offset};
  curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
  curl_easy_setopt(curl, CURLOPT_RANGE, offset > 0 ? fmt::format("{}-", offset).c_str() : nullptr);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 0L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);
  try {
    return perform(url);
  } catch (const Error&) {
    if (body.failure) std::rethrow_exception(body.failure);
    throw;
  }
}

long HttpClient::perform(const std::string& url) {
  CURL* curl = curl_.get();
  char detail[CURL_ERROR_SIZE] = "";
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  const char* cause = detail[0] != '\0' ? detail : curl_easy_strerror(code);
  switch (code) {
    case CURLE_OK: return status_of(curl);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      fail("{}: {}; SSL_CERT_FILE names the certificates to trust", url, cause);
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_TOO_MANY_REDIRECTS: fail("{}: {}; check HF_ENDPOINT", url, cause);
    default: throw TransientError(fmt::format("{}: {}", url, cause));
  }
}

std::string HttpClient::header(const char* name) const {
  curl_header* found = nullptr;
  const CURLHcode code = curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found);
  return code == CURLHE_OK ? found->value : "";
}

std::string HttpClient::first_header(const char* name) const {
  curl_header* found = nullptr;
  CURLHcode code = CURLHE_MISSING;
  for (int hop = 0; code == CURLHE_MISSING; ++hop) {
    code = curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, hop, &found);
  }
  return code == CURLHE_OK ? found->value : "";
}

}  // namespace troupe
