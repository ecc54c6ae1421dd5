#include "engine/grammar/values.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/grammar/document.hpp"
#include "engine/grammar/regex.hpp"

namespace troupe::grammar {
namespace {

/// Whether to write members that have no entry in `properties`. JSON Schema allows them by default,
/// but someone who lists properties expects just those.
bool wants_extras(const Shape& shape) {
  const Node additional = shape.first_keyword("additionalProperties");
  return shape.first_keyword("properties") == nullptr ||
         shape.first_keyword("patternProperties") != nullptr ||
         (additional != nullptr && *additional != false) ||
         shape.members.min > shape.properties.size();
}

class ValueRules {
 public:
  ValueRules(Document& document, Grammar& grammar, ScalarRules& scalars, Budget& budget)
      : document_(document), grammar_(grammar), scalars_(scalars), budget_(budget) {}

  /// Rules are named first and written in turn, so recursion in a schema needs none here.
  RuleId write_all(const Schemas& schemas) {
    const RuleId outermost = value(schemas);
    for (; !pending_.empty(); pending_.pop_front())
      write_value(pending_.front().first, pending_.front().second);
    return outermost;
  }

 private:
  RuleId value(Schemas schemas) {
    budget_.spend(1 + 4 * schemas.size());
    const auto [found, is_new] = rules_.try_emplace(schemas);
    if (is_new)
      found->second =
          pending_.emplace_back(std::move(schemas), RuleWriter(grammar_, budget_)).second.id();
    return found->second;
  }

  void write_value(const Schemas& schemas, RuleWriter& rule) {
    const StateId end = rule.end();
    std::set<std::string> literals;
    for (const Shape& shape : document_.shapes(schemas)) {
      if (shape.literals) {
        for (const Node literal : scalars_.literals(shape))
          budget_.spend(literals.insert(literal->dump()).first->size());
        continue;
      }
      // With no type given, the keywords tell which is meant.
      const bool is_implied = shape.allowed_types == types::all && shape.described_types != 0;
      const auto wants = [&](unsigned type) {
        return ((is_implied ? shape.described_types : shape.allowed_types) & type) != 0;
      };
      if (wants(types::null)) literals.insert("null");
      if (wants(types::boolean)) literals.insert({"true", "false"});
      if (wants(types::integer)) rule.link(0, {end, scalars_.number(shape)});
      if (wants(types::string)) rule.link(0, {end, scalars_.string(shape)});
      if (wants(types::array)) rule.link(0, {end, array(shape)});
      if (wants(types::object)) rule.link(0, {end, object(shape)});
    }
    StateId trie = rule.add();
    for (const std::string& literal : literals) trie = rule.with_text(trie, literal, end);
    rule.link(0, {trie});
  }

  StateId spaced(RuleWriter& rule, StateId next) { return rule.call(scalars_.space(), next); }

  RuleId array(const Shape& shape) {
    RuleWriter rule(grammar_, budget_, shape.items);
    const StateId close = rule.text("]", rule.end());
    const auto after_item = [&](StateId next) {
      return rule.either(rule.text(",", spaced(rule, next)), spaced(rule, close));
    };
    StateId item = rule.add();
    rule.link(item, {after_item(item), value(shape.item(shape.prefix_items, budget_)), true});
    for (std::size_t i = shape.prefix_items; i-- > 0;) {
      item = rule.call(value(shape.item(i, budget_)), after_item(item), true);
    }
    rule.edge(0, {'[', '[', spaced(rule, rule.either(item, close))});
    return rule.id();
  }

  /// Written from the last property back. `keys` reads any member that may come next.
  RuleId object(const Shape& shape) {
    RuleWriter rule(grammar_, budget_, shape.members);
    const StateId close = rule.text("}", rule.end());
    const StateId nothing = rule.add();
    bool may_close = true;
    const auto after_key = [&](const Schemas& schemas, StateId keys) {
      StateId next = rule.text(",", spaced(rule, keys));
      if (may_close) rule.link(next, {close, scalars_.space()});
      return rule.text(":", spaced(rule, rule.call(value(schemas), next, true)));
    };

    const Language names = allowed_names(shape);
    StateId keys = rule.add();
    if (wants_extras(shape)) {
      const auto [key, schemas] = extra_member(shape, names);
      rule.link(keys, {after_key(schemas, keys), key});
    }
    for (std::size_t i = shape.properties.size(); i-- > 0;) {
      const Shape::Property& property = shape.properties[i];
      const StateId rest =
          names.contains(property.name) ? after_key(property.schemas, keys) : nothing;
      keys = rule.with_text(property.is_required ? nothing : keys,
                            OrderedJson(property.name).dump(), rest);
      may_close = may_close && !property.is_required;
    }
    rule.edge(0, {'{', '{', spaced(rule, may_close ? rule.either(keys, close) : keys)});
    return rule.id();
  }

  /// What `propertyNames` allows.
  Language allowed_names(const Shape& shape) {
    if (shape.key_schemas.empty()) return Language::everything();
    const std::vector<Shape> shapes = document_.shapes(shape.key_schemas);
    if (shapes.size() > 1)
      throw Refusal{shape.key_schemas[0],
                    "cannot be enforced with alternatives; use enum or pattern"};
    if (shapes.empty() || (shapes[0].allowed_types & types::string) == 0)
      return Language::of({}, budget_);
    const Shape& key = shapes[0];
    if (key.literals) {
      std::vector<std::string_view> listed;
      for (const Node literal : scalars_.literals(key)) {
        if (literal->is_string()) listed.emplace_back(literal->get_ref<const std::string&>());
      }
      return Language::of(listed, budget_);
    }
    const Language lengths =
        explore(std::uint32_t{0}, budget_, [&](std::uint32_t length, auto add) {
          const bool matters = key.length.max != unlimited || length < key.length.min;
          if (length < key.length.max) add(0, last_code, length + (matters ? 1 : 0));
          return length >= key.length.min;
        });
    return intersect(scalars_.texts(key), lengths, budget_);
  }

  /// The rule for a key that is not among the properties, and the schemas of its value.
  std::pair<RuleId, Schemas> extra_member(const Shape& shape, const Language& names) {
    const auto required = std::ranges::count(shape.properties, true, &Shape::Property::is_required);
    // A model could repeat a key, which would count once.
    if (shape.members.min > required + 1)
      throw Refusal{shape.first_keyword("minProperties"),
                    "cannot be enforced where it needs more than one key that is not required"};
    std::vector<std::string_view> declared;
    for (const Shape::Property& property : shape.properties) declared.push_back(property.name);
    Language keys = intersect(names, Language::of(declared, budget_).complement(), budget_);
    Schemas schemas;
    for (const Node part : shape.parts) {
      if (const Node patterned = keyword(part, "patternProperties");
          patterned && !patterned->empty()) {
        keys = blaming(patterned, [&] {
          return intersect(keys, matching(patterned->begin().key(), budget_), budget_);
        });
        schemas.push_back(&patterned->front());
      } else if (const Node additional = keyword(part, "additionalProperties")) {
        schemas.push_back(additional);
      }
    }
    // A shape with no keywords for strings gives the shared rule for any string.
    const bool is_any = declared.empty() && shape.key_schemas.empty() &&
                        shape.first_keyword("patternProperties") == nullptr;
    return {is_any ? scalars_.string(Shape({}, {}, budget_)) : scalars_.string(keys), schemas};
  }

  Document& document_;
  Grammar& grammar_;
  ScalarRules& scalars_;
  Budget& budget_;
  std::map<Schemas, RuleId> rules_;
  std::deque<std::pair<Schemas, RuleWriter>> pending_;
};

}  // namespace

RuleId add_schema(const SchemaSource& source, bool must_be_object, Grammar& grammar,
                  ScalarRules& scalars, Budget& budget) {
  static const OrderedJson any_object{{"type", "object"}};
  Schemas schemas{source.schema != nullptr ? source.schema : &any_object};
  if (must_be_object) schemas.push_back(&any_object);
  Document document(schemas[0], budget);
  try {
    return blaming(schemas[0], [&] {
      return ValueRules(document, grammar, scalars, budget).write_all(schemas);
    });
  } catch (const Refusal& refusal) {
    fail("{}{} {}", source.origin, document.path_of(refusal.node), refusal.problem);
  }
}

}  // namespace troupe::grammar
