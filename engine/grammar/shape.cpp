#include "engine/grammar/shape.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/grammar/formats.hpp"
#include "engine/grammar/regex.hpp"

namespace troupe::grammar {
namespace {

void require(bool holds, const OrderedJson& value, std::string_view what) {
  if (!holds) throw Refusal{&value, fmt::format("must be {}", what)};
}

const std::string& text_of(const OrderedJson& value) {
  require(value.is_string(), value, "a string");
  return value.get_ref<const std::string&>();
}

unsigned named_types(const OrderedJson& value) {
  static const std::map<std::string_view, unsigned> names{
      {"null", types::null},       {"boolean", types::boolean},
      {"integer", types::integer}, {"number", types::integer | types::fraction},
      {"string", types::string},   {"array", types::array},
      {"object", types::object}};
  const auto named = [&](const OrderedJson& name) {
    const auto found = names.find(text_of(name));
    require(found != names.end(), name, "null, boolean, integer, number, string, array or object");
    return found->second;
  };
  if (!value.is_array()) return named(value);
  unsigned all = 0;
  for (const OrderedJson& name : value) all |= named(name);
  return all;
}

/// Reads minNOUN or maxNOUN.
bool read_counts(std::string_view name, std::string_view noun, const OrderedJson& value,
                 Counts& counts) {
  const bool is_min = name.starts_with("min");
  if ((!is_min && !name.starts_with("max")) || name.substr(3) != noun) return false;
  require(type_of(value) == types::integer && value.get<double>() >= 0, value,
          "a whole number from 0 up");
  const auto count = static_cast<std::uint32_t>(std::min<double>(value.get<double>(), unlimited));
  constexpr std::uint32_t most = 100'000;
  if (is_min) require(count <= most, value, fmt::format("at most {}", most));
  counts = {std::max(counts.min, is_min ? count : 0),
            std::min(counts.max, is_min ? unlimited : count)};
  return true;
}

bool cannot_be_enforced(Node schema, std::string_view name, const OrderedJson& value) {
  static const std::set<std::string_view> names{
      "$dynamicRef",       "$recursiveRef",    "contains", "dependencies",
      "dependentRequired", "dependentSchemas", "if"};
  if (name == "unevaluatedItems" || name == "unevaluatedProperties") return value != true;
  if (name != "uniqueItems") return names.contains(name);
  const Node most = keyword(schema, "maxItems");
  return value != false && (most == nullptr || *most > 1);
}

/// What one schema applies to a member, besides any entry in its `properties`.
void add_member_schemas(Node schema, std::string_view name, bool is_declared, Schemas& schemas,
                        Budget& budget) {
  budget.spend(1 + schema->size() + name.size() / 4);
  const Node patterned = keyword(schema, "patternProperties");
  if (patterned != nullptr && !patterned->empty() && blaming(patterned, [&] {
                                                       return matching(patterned->begin().key(),
                                                                       budget);
                                                     }).contains(name)) {
    schemas.push_back(&patterned->front());
  } else if (const Node additional = keyword(schema, "additionalProperties");
             additional && !is_declared) {
    schemas.push_back(additional);
  }
}

}  // namespace

Node keyword(Node schema, const char* name) {
  const auto found = schema->find(name);
  return found == schema->end() ? nullptr : &*found;
}

std::string decimal_text(const OrderedJson& number) {
  require(number.is_number(), number, "a number");
  if (number == 0) return "0";
  if (!number.is_number_float()) return number.dump();
  std::array<char, 400> text;
  return {
      text.data(),
      std::to_chars(text.begin(), text.end(), number.get<double>(), std::chars_format::fixed).ptr};
}

unsigned type_of(const OrderedJson& value) {
  if (value.is_number())
    return std::trunc(value.get<double>()) == value.get<double>() ? types::integer
                                                                  : types::fraction;
  if (value.is_structured()) return value.is_array() ? types::array : types::object;
  return value.is_string() ? types::string : value.is_null() ? types::null : types::boolean;
}

Shape::Shape(Schemas all, std::span<const std::string_view> tags, Budget& budget)
    : parts(std::move(all)) {
  for (const Node part : parts) {
    for (auto entry = part->begin(); entry != part->end(); ++entry) {
      budget.spend(8 * (1 + entry->size()));
      read(part, entry.key(), *entry, budget);
    }
  }
  for (const std::string_view tag : tags) property(tag).is_required = true;
  gather_property_schemas(budget);
}

void Shape::read(Node schema, std::string_view name, const OrderedJson& value, Budget& budget) {
  if (name == "type") {
    allowed_types &= named_types(value);
  } else if (name == "const") {
    literals = literals_among({&value}, budget);
  } else if (name == "enum") {
    require(value.is_array(), value, "an array");
    std::vector<Node> listed;
    for (const OrderedJson& literal : value) listed.push_back(&literal);
    literals = literals_among(listed, budget);
  } else if (name == "not" && (value == true || value == OrderedJson::object())) {
    allowed_types = 0;
  } else if (name == "not" || cannot_be_enforced(schema, name, value)) {
    throw Refusal{&value, "cannot be enforced while decoding; remove it"};
  } else if (read_number_keyword(schema, name, value)) {
    described_types |= types::integer | types::fraction;
  } else if (read_string_keyword(name, value, budget)) {
    described_types |= types::string;
  } else if (read_array_keyword(name, value)) {
    described_types |= types::array;
  } else if (read_object_keyword(name, value)) {
    described_types |= types::object;
  }
}

bool Shape::read_number_keyword(Node schema, std::string_view name, const OrderedJson& value) {
  if (name == "minimum" || name == "maximum") {
    // In draft 4, the exclusive keywords are flags on these.
    const Node flag = keyword(schema, name == "maximum" ? "exclusiveMaximum" : "exclusiveMinimum");
    numbers.bounds.push_back(
        {decimal_text(value), name == "maximum", flag != nullptr && *flag == true});
  } else if (name == "exclusiveMinimum" || name == "exclusiveMaximum") {
    if (!value.is_boolean())
      numbers.bounds.push_back({decimal_text(value), name == "exclusiveMaximum", true});
  } else if (name == "multipleOf") {
    require(is_usable_divisor(numbers.divisors.emplace_back(decimal_text(value))), value,
            fmt::format("a number from 1 to {} once its decimal point is taken out", max_divisor));
  } else {
    return false;
  }
  return true;
}

bool Shape::read_string_keyword(std::string_view name, const OrderedJson& value, Budget& budget) {
  if (name != "pattern" && name != "format") return read_counts(name, "Length", value, length);
  const std::string& text = text_of(value);
  const std::string pattern =
      name == "pattern" ? text : blaming(&value, [&] { return format_pattern(text); });
  budget.spend(pattern.size() / 4);
  if (!pattern.empty()) patterns.emplace(pattern, &value);
  return !pattern.empty();
}

bool Shape::read_array_keyword(std::string_view name, const OrderedJson& value) {
  if (name != "prefixItems" && name != "items") return read_counts(name, "Items", value, items);
  require(name == "items" || value.is_array(), value, "an array");
  if (value.is_array()) prefix_items = std::max(prefix_items, value.size());
  return true;
}

bool Shape::read_object_keyword(std::string_view name, const OrderedJson& value) {
  if (name == "properties") {
    require(value.is_object(), value, "an object");
    for (auto entry = value.begin(); entry != value.end(); ++entry)
      property(entry.key()).schemas.push_back(&*entry);
  } else if (name == "required") {
    require(value.is_array(), value, "an array");
  } else if (name == "patternProperties") {
    require(value.is_object() && value.size() <= 1, value, "an object with at most one pattern");
  } else if (name == "propertyNames") {
    key_schemas.push_back(&value);
  } else if (name != "additionalProperties") {
    return read_counts(name, "Properties", value, members);
  }
  return true;
}

Shape::Property& Shape::property(std::string_view name) {
  const auto [found, is_new] = property_numbers.try_emplace(name, properties.size());
  if (is_new) properties.push_back({name});
  return properties[found->second];
}

void Shape::gather_property_schemas(Budget& budget) {
  // Read last, so that the order is that of `properties` wherever `required` stands.
  for (const Node part : parts) {
    if (const Node required = keyword(part, "required")) {
      for (const OrderedJson& name : *required) property(text_of(name)).is_required = true;
    }
  }
  for (const Node part : parts) {
    std::set<std::string_view> declared;
    if (const Node own = keyword(part, "properties")) {
      for (auto entry = own->begin(); entry != own->end(); ++entry) declared.insert(entry.key());
    }
    for (Property& each : properties)
      add_member_schemas(part, each.name, declared.contains(each.name), each.schemas, budget);
  }
}

Schemas Shape::undeclared(std::string_view name, Budget& budget) const {
  Schemas schemas;
  for (const Node part : parts) add_member_schemas(part, name, false, schemas, budget);
  return schemas;
}

Node Shape::first_keyword(const char* name) const {
  for (const Node part : parts) {
    if (const Node value = keyword(part, name)) return value;
  }
  return nullptr;
}

Schemas Shape::item(std::size_t index, Budget& budget) const {
  Schemas schemas;
  for (const Node part : parts) {
    budget.spend(1 + part->size());
    Node prefix = keyword(part, "prefixItems");
    Node rest = keyword(part, "items");
    if (prefix == nullptr && rest != nullptr && rest->is_array()) {
      prefix = rest;
      rest = keyword(part, "additionalItems");
    }
    const Node schema = prefix != nullptr && index < prefix->size() ? &(*prefix)[index] : rest;
    if (schema != nullptr) schemas.push_back(schema);
  }
  return schemas;
}

std::vector<Node> Shape::literals_among(const std::vector<Node>& others, Budget& budget) const {
  if (!literals) return others;
  // Unlike OrderedJson, Json ignores the order of keys.
  const auto comparable = [&](Node literal) {
    budget.spend(8 + literal->dump().size());
    return Json(*literal);
  };
  std::set<Json> wanted;
  for (const Node other : others) wanted.insert(comparable(other));
  std::vector<Node> common = *literals;
  std::erase_if(common, [&](Node literal) { return !wanted.contains(comparable(literal)); });
  return common;
}

}  // namespace troupe::grammar
