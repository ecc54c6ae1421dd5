#pragma once

#include <optional>
#include <vector>

#include "kernels/token.hpp"
#include "models/files/json.hpp"

namespace troupe::openai {

/// A value within a request, or its absence; null counts as absent. What it refuses, it names.
class Field {
 public:
  Field(const OrderedJson* value, std::string path);

  explicit operator bool() const { return value_ != nullptr; }
  const std::string& path() const { return path_; }
  bool is_text() const;
  bool is_list() const;

  /// These take absence for emptiness.
  Field operator[](std::string_view key) const;
  const OrderedJson* object(std::size_t most_keys = SIZE_MAX) const;
  std::vector<Field> items(std::size_t most) const;
  std::vector<Token> tokens(std::uint32_t vocabulary) const;

  std::optional<bool> flag() const;
  std::optional<float> number(double least, double most) const;
  std::optional<std::uint32_t> count(std::int64_t least, std::int64_t most = UINT32_MAX) const;
  /// Any whole number of 64 bits, with or without a sign.
  std::optional<std::uint64_t> bits() const;

  /// These refuse absence.
  const OrderedJson& value() const;
  const std::string& text() const;
  std::string_view one_of(std::initializer_list<std::string_view> choices) const;

  /// Refuses any value but those, given as JSON, that ask for nothing.
  void unsupported(std::initializer_list<std::string_view> harmless = {}) const;

  /// `complaint` goes on from the field's name.
  [[noreturn]] void refuse(std::string_view complaint, std::string code = "invalid_value") const;

 private:
  void expect(bool holds, std::string_view type) const;

  const OrderedJson* value_;
  std::string path_;
};

/// An object of which every member must be read, so that none is ignored in silence.
class Parameters {
 public:
  explicit Parameters(Field object) : object_(std::move(object)) {}

  /// `name` must outlive this.
  Field operator[](std::string_view name);
  void refuse_unread() const;

 private:
  Field object_;
  std::vector<std::string_view> read_;
};

}  // namespace troupe::openai
