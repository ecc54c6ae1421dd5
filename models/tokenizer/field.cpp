#include "models/tokenizer/field.hpp"

#include <nlohmann/json.hpp>

#include "kernels/error.hpp"
#include "models/tokenizer/utf8.hpp"

namespace troupe::tokenizer {
namespace {

constexpr std::size_t max_steps = 32;

}  // namespace

Field::Field(const Json& document, const std::string& file) : Field(&document, file + ":") {}

Field::operator bool() const {
  return value_ != nullptr && !value_->is_null();
}

bool Field::is_object() const {
  return *this && value_->is_object();
}

bool Field::is_list() const {
  return *this && value_->is_array();
}

bool Field::is_text() const {
  return *this && value_->is_string();
}

Field Field::operator[](std::string_view key) const {
  if (*this && !is_object()) refuse("must be an object");
  const Json* member = *this && value_->contains(key) ? &value_->at(key) : nullptr;
  return {member, fmt::format("{}{}{:.80}", name_, name_.ends_with(':') ? ' ' : '.', key)};
}

std::vector<std::string> Field::keys() const {
  std::vector<std::string> keys;
  if (!*this) return keys;
  if (!is_object()) refuse("must be an object");
  for (const auto& member : value_->items()) keys.push_back(member.key());
  return keys;
}

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (!*this) return items;
  if (!is_list()) refuse("must be a list");
  for (const Json& item : *value_) {
    items.push_back(Field(&item, fmt::format("{}[{}]", name_, items.size())));
  }
  return items;
}

std::string_view Field::text() const {
  if (!is_text()) refuse("must be a string");
  return value_->get_ref<const std::string&>();
}

std::string_view Field::text_or(std::string_view fallback) const {
  return *this ? text() : fallback;
}

std::string_view Field::character() const {
  const std::string_view bytes = text();
  if (bytes.empty() || first_character(bytes).size != bytes.size()) refuse("must be one character");
  return bytes;
}

bool Field::flag_or(bool fallback) const {
  if (!*this) return fallback;
  if (!value_->is_boolean()) refuse("must be true or false");
  return value_->get<bool>();
}

double Field::number() const {
  if (!*this || !value_->is_number()) refuse("must be a number");
  return value_->get<double>();
}

int Field::count(int most) const {
  if (!*this || !value_->is_number_unsigned() || number() > most) {
    refuse(fmt::format("must be a whole number from 0 to {}", most));
  }
  return value_->get<int>();
}

void Field::refuse(std::string_view problem) const {
  fail("{} {}", name_, problem);
}

void Field::refuse_unknown(std::string_view known) const {
  refuse(fmt::format("is \"{:.80}\", which is not supported (only {})", text(), known));
}

std::vector<Field> steps_of(const Field& stage, std::string_view members) {
  if (!stage) return {};
  if (stage["type"].text() != "Sequence") return {stage};
  std::vector<Field> steps;
  for (const Field& member : stage[members].items()) {
    for (Field& step : steps_of(member, members)) steps.push_back(std::move(step));
    if (steps.size() > max_steps) stage.refuse(fmt::format("has more than {} steps", max_steps));
  }
  return steps;
}

}  // namespace troupe::tokenizer
