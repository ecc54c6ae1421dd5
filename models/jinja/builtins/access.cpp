#include "models/jinja/builtins/access.hpp"

#include <algorithm>

#include "kernels/error.hpp"
#include "models/jinja/builtins/builtins.hpp"
#include "models/jinja/values/operators.hpp"

namespace troupe::jinja {
namespace {

using Integer = std::int64_t;

Value dict_get(const Value& dict, Arguments& arguments) {
  const auto [key, fallback] = arguments.bind({{"key"}, {"default", Value::none()}});
  const Value* found = dict.dict().find(key);
  return found ? *found : fallback;
}

Value dict_keys(const Value& dict) {
  return {Iteration(dict).copy(), Flavor::view};
}

Value dict_values(const Value& dict) {
  Items values;
  for (const auto& entry : dict.dict().entries()) values.push_back(entry.second);
  return {std::move(values), Flavor::view};
}

Value dict_items(const Value& dict) {
  return {pairs_of(dict.dict()), Flavor::view};
}

Value list_count(const Value& list, Arguments& arguments) {
  const Value wanted = arguments.bind({{"value"}})[0];
  const Items& items = list.list().items;
  spend(items.size());
  return std::count_if(items.begin(), items.end(), [&](auto& item) { return equal(item, wanted); });
}

Value list_index(const Value& list, Arguments& arguments) {
  const Value wanted = arguments.bind({{"value"}})[0];
  for (std::size_t i = 0; i < length(list); ++i) {
    spend(1);
    if (equal(list.list().items[i], wanted)) return i;
  }
  fail("index() did not find the value in the list");
}

Value itself(const Value& value) {
  return value;
}

Value refuse_change(const Value& subject, Arguments& /*arguments*/) {
  fail("a chat template may not change a {}; build a new one in a namespace", subject.type_name());
}

constexpr NamedBuiltin dict_methods[] = {
    {"get", dict_get},
    {"keys", unary<dict_keys>},
    {"values", unary<dict_values>},
    {"items", unary<dict_items>},
    {"copy", unary<itself>},
    {"update", refuse_change},
    {"pop", refuse_change},
    {"setdefault", refuse_change},
};

constexpr NamedBuiltin list_methods[] = {
    {"count", list_count},     {"index", list_index},     {"copy", unary<itself>},
    {"append", refuse_change}, {"extend", refuse_change}, {"insert", refuse_change},
    {"pop", refuse_change},    {"remove", refuse_change}, {"sort", refuse_change},
};

Builtins methods_of(const Value& subject) {
  if (subject.is(Kind::dict)) return dict_methods;
  if (subject.is(Kind::string)) return string_methods();
  return is_indexable(subject) ? list_methods : Builtins();
}

Value characters(const Value& string, std::size_t start, std::size_t stop) {
  const std::size_t offset = string.offset_of(start);
  return string.share(string.text().substr(offset, string.offset_of(stop) - offset));
}

Value element(const Value& sequence, std::size_t index) {
  if (sequence.is(Kind::string)) return characters(sequence, index, index + 1);
  return sequence.list().items[index];
}

std::optional<Value> own_item(const Value& subject, const Value& key) {
  if (subject.is(Kind::dict)) {
    if (const Value* found = subject.dict().find(key)) return *found;
  } else if (is_indexable(subject) && key.is_integral()) {
    const auto size = static_cast<Integer>(length(subject));
    const Integer index = key.integer() < 0 ? key.integer() + size : key.integer();
    if (index >= 0 && index < size) return element(subject, index);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Value> own_attribute(const Value& subject, const Value& name) {
  subject.expect_defined();
  if (subject.is(Kind::native)) return subject.native().attribute(name);
  if (subject.is(Flavor::group) && (name.text() == "grouper" || name.text() == "list")) {
    return own_item(subject, name.text() == "list" ? 1 : 0);
  }
  const Builtin method = find_builtin(methods_of(subject), name.text());
  return method ? std::optional(bound(method, subject)) : std::nullopt;
}

Value get_attribute(const Value& subject, const Value& name) {
  std::optional<Value> found = own_attribute(subject, name);
  if (!found) found = own_item(subject, name);
  return found ? std::move(*found) : Value::undefined(name);
}

Value get_item(const Value& subject, const Value& key) {
  subject.expect_defined();
  std::optional<Value> found = own_item(subject, key);
  if (!found && key.is(Kind::string)) found = own_attribute(subject, key);
  return found ? std::move(*found) : Value::undefined(key);
}

Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexable(subject)) subject.mismatch("a string or a list to slice");
  const auto size = static_cast<Integer>(length(subject));
  const Integer stride = step.is(Kind::none) ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail("the step of a slice cannot be zero");
  const Integer lowest = stride > 0 ? 0 : -1, highest = lowest + size;
  const auto position = [&](const Value& given, Integer fallback) {
    if (given.is(Kind::none)) return fallback;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), lowest, highest);
  };
  const Integer from = position(start, stride > 0 ? lowest : highest);
  const Integer to = position(stop, stride > 0 ? highest : lowest);
  const bool string = subject.is(Kind::string);
  if (string && stride == 1) return characters(subject, from, std::max(from, to));
  Text text;
  Items items;
  for (Integer i = from; stride > 0 ? i < to : i > to; i += stride) {
    spend(1);
    if (string) {
      text += element(subject, i).text();
    } else {
      items.push_back(element(subject, i));
    }
  }
  return string ? Value(std::move(text)) : Value(std::move(items), subject.list().flavor);
}

Items pairs_of(const Dict& dict) {
  Items pairs;
  for (const auto& [key, value] : dict.entries()) {
    pairs.emplace_back(Items{key, value}, Flavor::tuple);
  }
  return pairs;
}

}  // namespace troupe::jinja
