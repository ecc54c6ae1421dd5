#include "apps/openai/json_text.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>

namespace troupe::openai {

std::string quote(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void add_item(std::string& items, std::string_view item) {
  if (!items.empty()) items += ',';
  items += item;
}

std::string error_json(const http::Refusal& refusal) {
  const auto or_null = [](const std::string& text) { return text.empty() ? "null" : quote(text); };
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})",
                     quote(refusal.what()),
                     refusal.status >= 500 ? "server_error" : "invalid_request_error",
                     or_null(refusal.parameter), or_null(refusal.code));
}

std::string event(std::string_view data) {
  return fmt::format("data: {}\n\n", data);
}

std::string random_id(std::size_t length) {
  constexpr std::string_view symbols =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  thread_local std::mt19937_64 random(std::uint64_t{std::random_device()()} << 32 |
                                      std::random_device()());
  std::string id(length, '0');
  for (char& symbol : id) symbol = symbols[random() % symbols.size()];
  return id;
}

}  // namespace troupe::openai
