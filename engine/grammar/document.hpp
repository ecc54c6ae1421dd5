#pragma once

#include "engine/grammar/shape.hpp"

namespace troupe::grammar {

/// A whole JSON Schema. It follows references, and multiplies branches out into shapes.
class Document {
 public:
  Document(Node root, Budget& budget) : root_(root), budget_(budget) {}

  /// A value satisfies all of `schemas` if it has any of these shapes.
  std::vector<Shape> shapes(const Schemas& schemas) { return shapes(schemas, Reading::exact); }

  /// Such as ".properties.age.minimum".
  std::string path_of(Node node) const;

 private:
  /// A loose reading takes oneOf for anyOf, and so holds every valid value.
  enum class Reading : std::uint8_t { exact, loose };

  struct Branch {
    Schemas parts;
    std::vector<std::string_view> tags;
  };
  using Branches = std::vector<Branch>;

  std::vector<Shape> shapes(const Schemas& schemas, Reading reading);
  std::vector<Shape> shapes_of(const Branches& branches);
  Branches branches(Node schema, Reading reading, int depth);
  Branches any_of(Node options, Reading reading, int depth);
  Branches both(const Branches& left, const Branches& right, Node cause);
  Node resolve(Node reference);
  void require_exclusive(Node options, const Branches& context, int depth);
  bool are_disjoint(const std::vector<Shape>& left, const std::vector<Shape>& right, int depth);
  bool are_disjoint(const Shape& left, const Shape& right, int depth);
  bool differ_in_required(const Shape& left, const Shape& right, int depth);

  Node root_;
  Budget& budget_;
  std::map<Node, Node> targets_;
};

}  // namespace troupe::grammar
