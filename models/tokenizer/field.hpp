#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/files/json.hpp"

namespace troupe::tokenizer {

/// A value in a JSON document, or its absence. Every error names the file and the way to it.
class Field {
 public:
  /// The top of `document`, which must outlive this field and those reached from it.
  Field(const Json& document, const std::string& file);

  /// False if absent or null.
  explicit operator bool() const;
  bool is_object() const;
  bool is_list() const;
  bool is_text() const;

  /// A member of an object. An absent object has only absent members.
  Field operator[](std::string_view key) const;
  std::vector<std::string> keys() const;
  /// The elements of a list. An absent list has none.
  std::vector<Field> items() const;

  std::string_view text() const;
  std::string_view text_or(std::string_view fallback) const;
  /// A text of exactly one character.
  std::string_view character() const;
  bool flag_or(bool fallback) const;
  double number() const;
  /// A whole number from 0 to `most`.
  int count(int most) const;

  /// Fails with this field's name followed by `problem`.
  [[noreturn]] void refuse(std::string_view problem) const;
  /// Fails because this field's text is none of the `known` ones.
  [[noreturn]] void refuse_unknown(std::string_view known) const;

 private:
  Field(const Json* value, std::string name) : value_(value), name_(std::move(name)) {}

  const Json* value_;
  std::string name_;
};

/// The steps of a stage of the pipeline in order, with every "Sequence" of `members` opened up.
std::vector<Field> steps_of(const Field& stage, std::string_view members);

}  // namespace troupe::tokenizer
