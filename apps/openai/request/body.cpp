#include "apps/openai/request/body.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "apps/http/message.hpp"

namespace troupe::openai {
namespace {

constexpr std::size_t max_depth = 100;
// Each costs about a hundred bytes, for as few as two in the text.
constexpr std::size_t max_containers = 500'000;

class Builder final : public nlohmann::json_sax<OrderedJson> {
 public:
  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& text) override { return add(text); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }

  bool key(std::string& name) override {
    levels_.back().keys.push_back(name);
    return true;
  }

  /// Of two equal keys, the last gives the value.
  bool end_object() override {
    Level level = close();
    OrderedJson result = OrderedJson::object();
    auto& members = result.get_ref<OrderedJson::object_t&>();
    members.reserve(level.keys.size());
    std::map<std::string_view, OrderedJson*> places;
    for (std::size_t index = 0; index < level.keys.size(); ++index) {
      OrderedJson*& place = places[level.keys[index]];
      if (place == nullptr) place = &members.emplace_back(level.keys[index], nullptr).second;
      *place = std::move(level.values[index]);
    }
    return add(std::move(result));
  }

  bool end_array() override { return add(close().values); }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::detail::exception& error) override {
    const std::string_view cause = error.what();
    throw http::Refusal(400, fmt::format("the body is not valid UTF-8 JSON: {:.200}",
                                         cause.substr(cause.find("] ") + 2)));
  }

  OrderedJson take() { return std::move(levels_.front().values.front()); }

 private:
  struct Level {
    std::vector<std::string> keys;
    OrderedJson::array_t values;
  };

  bool add(OrderedJson value) {
    levels_.back().values.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (levels_.size() > max_depth)
      throw http::Refusal(400, fmt::format("the body nests deeper than {}", max_depth));
    if (++containers_ > max_containers) {
      throw http::Refusal(400,
                          fmt::format("the body has over {} lists and objects", max_containers));
    }
    levels_.emplace_back();
    return true;
  }

  Level close() {
    Level level = std::move(levels_.back());
    levels_.pop_back();
    return level;
  }

  std::vector<Level> levels_ = std::vector<Level>(1);
  std::size_t containers_ = 0;
};

}  // namespace

OrderedJson parse_body(std::string_view text) {
  Builder builder;
  OrderedJson::sax_parse(text, &builder);
  OrderedJson body = builder.take();
  if (!body.is_object()) throw http::Refusal(400, "the body must be a JSON object");
  return body;
}

}  // namespace troupe::openai
