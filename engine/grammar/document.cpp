#include "engine/grammar/document.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

namespace troupe::grammar {
namespace {

constexpr std::size_t max_branches = 256;
constexpr int max_indirections = 64;
/// How far into objects we look for what tells the options of a oneOf apart.
constexpr int max_tag_depth = 2;

Node list(Node schema, const char* name) {
  const Node options = keyword(schema, name);
  if (options != nullptr && (!options->is_array() || options->empty()))
    throw Refusal{options, "must be an array of at least one schema"};
  return options;
}

void require_few(std::size_t branches, Node cause) {
  if (branches > max_branches)
    throw Refusal{cause,
                  fmt::format("makes more than {} alternatives for one value", max_branches)};
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    if (byte == '%' && i + 2 < text.size()) {
      std::from_chars(&text[i + 1], &text[i + 1] + 2, byte, 16);
      i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

/// Puts the path from `from` to `wanted` in front of `path`, if there is one.
bool find_path(const OrderedJson& from, Node wanted, std::string& path) {
  if (&from == wanted) return true;
  if (!from.is_structured()) return false;
  for (auto child = from.begin(); child != from.end(); ++child) {
    if (!find_path(*child, wanted, path)) continue;
    path.insert(0, from.is_array() ? fmt::format("[{}]", child - from.begin()) : "." + child.key());
    return true;
  }
  return false;
}

unsigned possible_types(const Shape& shape) {
  if (!shape.literals) return shape.allowed_types;
  unsigned listed = 0;
  for (const Node literal : *shape.literals) listed |= type_of(*literal);
  return shape.allowed_types & listed;
}

}  // namespace

std::string Document::path_of(Node node) const {
  std::string path;
  find_path(*root_, node, path);
  return path;
}

std::vector<Shape> Document::shapes(const Schemas& schemas, Reading reading) {
  Branches all(1);
  for (const Node schema : schemas) all = both(all, branches(schema, reading, 0), schema);
  return shapes_of(all);
}

std::vector<Shape> Document::shapes_of(const Branches& branches) {
  std::vector<Shape> shapes;
  for (const Branch& branch : branches) shapes.emplace_back(branch.parts, branch.tags, budget_);
  return shapes;
}

Document::Branches Document::branches(Node schema, Reading reading, int depth) {
  if (schema->is_boolean()) return Branches(*schema == true ? 1 : 0);
  if (!schema->is_object()) throw Refusal{schema, "must be a schema: an object, true or false"};
  if (depth > max_indirections) {
    throw Refusal{schema, fmt::format("refers to itself with no object or array in between, or "
                                      "lies more than {} references and branches deep",
                                      max_indirections)};
  }
  budget_.spend(8 + schema->size());
  Branches all{{{schema}}};
  if (const Node reference = keyword(schema, "$ref"))
    all = both(all, branches(resolve(reference), reading, depth + 1), reference);
  if (const Node parts = list(schema, "allOf")) {
    for (const OrderedJson& part : *parts)
      all = both(all, branches(&part, reading, depth + 1), parts);
  }
  if (const Node options = list(schema, "anyOf"))
    all = both(all, any_of(options, reading, depth), options);
  const Node options = list(schema, "oneOf");
  if (options == nullptr) return all;
  if (reading == Reading::exact) {
    // A discriminator with a default is not listed as required, yet its reader needs it.
    const Node discriminator = keyword(schema, "discriminator");
    const Node tag = discriminator != nullptr ? keyword(discriminator, "propertyName") : nullptr;
    if (tag != nullptr && tag->is_string()) {
      for (Branch& branch : all) branch.tags.emplace_back(tag->get_ref<const std::string&>());
    }
    require_exclusive(options, all, depth);
  }
  return both(all, any_of(options, reading, depth), options);
}

Document::Branches Document::any_of(Node options, Reading reading, int depth) {
  Branches all;
  for (const OrderedJson& option : *options) {
    for (Branch& branch : branches(&option, reading, depth + 1)) all.push_back(std::move(branch));
    require_few(all.size(), options);
  }
  return all;
}

Document::Branches Document::both(const Branches& left, const Branches& right, Node cause) {
  require_few(left.size() * right.size(), cause);
  Branches all;
  for (const Branch& one : left) {
    for (const Branch& other : right) {
      budget_.spend(8 + (one.parts.size() + 1) * (other.parts.size() + 1) + one.tags.size() +
                    other.tags.size());
      Branch& merged = all.emplace_back(one);
      for (const Node part : other.parts) {
        if (std::ranges::count(one.parts, part) == 0) merged.parts.push_back(part);
      }
      merged.tags.insert(merged.tags.end(), other.tags.begin(), other.tags.end());
    }
  }
  return all;
}

Node Document::resolve(Node reference) {
  Node& target = targets_[reference];
  if (target != nullptr) return target;
  try {
    const auto& text = reference->get_ref<const std::string&>();
    if (text.starts_with('#')) {
      std::vector<std::string> steps;
      for (OrderedJson::json_pointer pointer(percent_decoded(text.substr(1))); !pointer.empty();
           pointer.pop_back())
        steps.push_back(pointer.back());
      for (target = root_; !steps.empty(); steps.pop_back()) {
        budget_.spend(1 + target->size() / 4);
        target = &target->at(OrderedJson::json_pointer() / steps.back());
      }
    }
  } catch (const OrderedJson::exception&) {
    target = nullptr;
  }
  if (target == nullptr)
    throw Refusal{reference, "must point to a part of this schema, as \"#/$defs/name\" does"};
  return target;
}

void Document::require_exclusive(Node options, const Branches& context, int depth) {
  require_few(options->size(), options);
  std::vector<std::vector<Shape>> earlier;
  for (const OrderedJson& option : *options) {
    std::vector<Shape> shapes =
        shapes_of(both(context, branches(&option, Reading::loose, depth + 1), options));
    for (const std::vector<Shape>& other : earlier) {
      if (are_disjoint(other, shapes, 0)) continue;
      throw Refusal{options,
                    "has options that one value might both match; use anyOf, or tell them apart by "
                    "type or by a required constant"};
    }
    earlier.push_back(std::move(shapes));
  }
}

bool Document::are_disjoint(const std::vector<Shape>& left, const std::vector<Shape>& right,
                            int depth) {
  for (const Shape& one : left) {
    for (const Shape& other : right) {
      if (!are_disjoint(one, other, depth)) return false;
    }
  }
  return true;
}

bool Document::are_disjoint(const Shape& left, const Shape& right, int depth) {
  budget_.spend(1 + (left.literals ? left.literals->size() : 0) +
                (right.literals ? right.literals->size() : 0));
  const unsigned common = possible_types(left) & possible_types(right);
  if (common == 0) return true;
  if (left.literals && right.literals) return left.literals_among(*right.literals, budget_).empty();
  return common == types::object && depth < max_tag_depth &&
         (differ_in_required(left, right, depth) || differ_in_required(right, left, depth));
}

bool Document::differ_in_required(const Shape& left, const Shape& right, int depth) {
  budget_.spend(left.properties.size());
  return std::ranges::any_of(left.properties, [&](const Shape::Property& property) {
    if (!property.is_required) return false;
    const auto number = right.property_numbers.find(property.name);
    const Schemas others = number == right.property_numbers.end()
                               ? right.undeclared(property.name, budget_)
                               : right.properties[number->second].schemas;
    return are_disjoint(shapes(property.schemas, Reading::loose), shapes(others, Reading::loose),
                        depth + 1);
  });
}

}  // namespace troupe::grammar
