#pragma once

#include <optional>
#include <set>

#include "engine/grammar/grammar.hpp"
#include "engine/grammar/numbers.hpp"
#include "models/files/json.hpp"

namespace troupe::grammar {

/// A part of a schema document.
using Node = const OrderedJson*;
/// Schemas that all apply to one value.
using Schemas = std::vector<Node>;

/// What is wrong with a part of a document. The text continues a sentence that starts with its
/// path.
struct Refusal {
  Node node;
  std::string problem;
};

/// Gives an Error from `work` the place that caused it.
template <class Work>
auto blaming(Node node, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Refusal{node, error.what()};
  }
}

/// The value of a keyword, or null.
Node keyword(Node schema, const char* name);

/// A JSON number as NumberRules holds it.
std::string decimal_text(const OrderedJson& number);

namespace types {
enum : unsigned {
  null = 1,
  boolean = 2,
  integer = 4,
  fraction = 8,
  string = 16,
  array = 32,
  object = 64,
  all = 127
};
}

unsigned type_of(const OrderedJson& value);

/// The keywords of schemas that all apply, merged. Those that refer or branch are not read here.
struct Shape {
  struct Property {
    std::string_view name;
    Schemas schemas;
    bool is_required = false;
  };

  /// `tags` are further names that are required.
  Shape(Schemas all, std::span<const std::string_view> tags, Budget& budget);

  /// The value of a keyword in the first part that has it, or null.
  Node first_keyword(const char* name) const;
  /// What applies to an item of an array.
  Schemas item(std::size_t index, Budget& budget) const;
  /// What applies to a member that is not among `properties`.
  Schemas undeclared(std::string_view name, Budget& budget) const;
  /// The literals that are also among those of another shape.
  std::vector<Node> literals_among(const std::vector<Node>& others, Budget& budget) const;

  Schemas parts;
  unsigned allowed_types = types::all;
  /// The types that some keyword speaks of.
  unsigned described_types = 0;
  /// From `enum` and `const`.
  std::optional<std::vector<Node>> literals;

  NumberRules numbers;

  Counts length;
  /// Each with the keyword that it comes from.
  std::map<std::string, Node> patterns;

  Counts items;
  std::size_t prefix_items = 0;

  Counts members;
  std::vector<Property> properties;
  std::map<std::string_view, std::size_t> property_numbers;
  Schemas key_schemas;

 private:
  void read(Node schema, std::string_view name, const OrderedJson& value, Budget& budget);
  bool read_number_keyword(Node schema, std::string_view name, const OrderedJson& value);
  bool read_string_keyword(std::string_view name, const OrderedJson& value, Budget& budget);
  bool read_array_keyword(std::string_view name, const OrderedJson& value);
  bool read_object_keyword(std::string_view name, const OrderedJson& value);
  Property& property(std::string_view name);
  void gather_property_schemas(Budget& budget);
};

}  // namespace troupe::grammar
