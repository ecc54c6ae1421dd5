#include "apps/openai/request/field.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "apps/http/message.hpp"

namespace troupe::openai {
namespace {

bool is_whole(const OrderedJson& value) {
  return value.is_number() && value.get<double>() == std::floor(value.get<double>());
}

}  // namespace

Field::Field(const OrderedJson* value, std::string path)
    : value_(value != nullptr && value->is_null() ? nullptr : value), path_(std::move(path)) {}

bool Field::is_text() const {
  return value_ != nullptr && value_->is_string();
}

bool Field::is_list() const {
  return value_ != nullptr && value_->is_array();
}

Field Field::operator[](std::string_view key) const {
  const OrderedJson* member = nullptr;
  if (object() != nullptr) {
    if (const auto found = value_->find(key); found != value_->end()) member = &*found;
  }
  return {member, fmt::format("{}{}{:.100}", path_, path_.empty() ? "" : ".", key)};
}

const OrderedJson* Field::object(std::size_t most_keys) const {
  if (value_ == nullptr) return nullptr;
  expect(value_->is_object(), "an object");
  if (value_->size() > most_keys) refuse(fmt::format("has more than {} keys", most_keys));
  return value_;
}

std::vector<Field> Field::items(std::size_t most) const {
  if (value_ == nullptr) return {};
  expect(is_list(), "a list");
  if (value_->size() > most) refuse(fmt::format("has more than {} items", most));
  std::vector<Field> fields;
  for (const OrderedJson& item : *value_)
    fields.emplace_back(&item, fmt::format("{}[{}]", path_, fields.size()));
  return fields;
}

std::vector<Token> Field::tokens(std::uint32_t vocabulary) const {
  if (value_ == nullptr) return {};
  expect(is_list(), "a list of token ids");
  std::vector<Token> ids;
  for (const OrderedJson& item : *value_) {
    if (!is_whole(item) || item.get<double>() < 0 || item.get<double>() >= vocabulary) {
      refuse(fmt::format("must hold token ids of the vocabulary, from 0 to {}, but item {} is none",
                         vocabulary - 1, ids.size()));
    }
    ids.push_back(item.get<Token>());
  }
  return ids;
}

std::optional<bool> Field::flag() const {
  if (value_ == nullptr) return std::nullopt;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::optional<float> Field::number(double least, double most) const {
  if (value_ == nullptr) return std::nullopt;
  expect(value_->is_number(), "a number");
  const auto given = value_->get<double>();
  if (given < least || given > most)
    refuse(fmt::format("is {}, but must be from {} to {}", given, least, most));
  return static_cast<float>(given);
}

std::optional<std::uint32_t> Field::count(std::int64_t least, std::int64_t most) const {
  if (value_ == nullptr) return std::nullopt;
  expect(is_whole(*value_), "a whole number");
  number(static_cast<double>(least), static_cast<double>(most));
  return static_cast<std::uint32_t>(std::max<std::int64_t>(value_->get<std::int64_t>(), 0));
}

std::optional<std::uint64_t> Field::bits() const {
  if (value_ == nullptr) return std::nullopt;
  if (value_->is_number_integer()) return value_->get<std::uint64_t>();
  expect(is_whole(*value_), "a whole number");
  if (std::abs(value_->get<double>()) >= 0x1p63) refuse("does not fit in 64 bits");
  return value_->get<std::int64_t>();
}

const OrderedJson& Field::value() const {
  if (value_ == nullptr) refuse("is required", "missing_required_parameter");
  return *value_;
}

const std::string& Field::text() const {
  expect(value().is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::string_view Field::one_of(std::initializer_list<std::string_view> choices) const {
  if (std::ranges::count(choices, text()) == 0) {
    refuse(fmt::format("is \"{:.40}\", which is not supported; use {}", text(),
                       fmt::join(choices, ", ")));
  }
  return text();
}

void Field::unsupported(std::initializer_list<std::string_view> harmless) const {
  if (value_ == nullptr) return;
  for (const std::string_view each : harmless) {
    if (*value_ == OrderedJson::parse(each)) return;
  }
  refuse(harmless.size() == 0 ? "is not supported; leave it out"
                              : fmt::format("is supported only as {}", fmt::join(harmless, " or ")),
         "unsupported_parameter");
}

void Field::refuse(std::string_view complaint, std::string code) const {
  throw http::Refusal(400, fmt::format("{} {}", path_, complaint), path_, std::move(code));
}

void Field::expect(bool holds, std::string_view type) const {
  if (!holds)
    refuse(fmt::format("must be {}, not this {}", type, value_->type_name()), "invalid_type");
}

Field Parameters::operator[](std::string_view name) {
  read_.push_back(name);
  return object_[name];
}

void Parameters::refuse_unread() const {
  if (object_.object() == nullptr) return;
  for (const auto& [name, value] : object_.value().get_ref<const OrderedJson::object_t&>()) {
    if (!value.is_null() && std::ranges::count(read_, name) == 0)
      object_[name].refuse("is not a known parameter; leave it out", "unknown_parameter");
  }
}

}  // namespace troupe::openai
