#include <algorithm>

#include "kernels/error.hpp"
#include "models/jinja/builtins/access.hpp"
#include "models/jinja/builtins/builtins.hpp"
#include "models/jinja/values/characters.hpp"
#include "models/jinja/values/numbers.hpp"
#include "models/jinja/values/operators.hpp"
#include "models/jinja/values/print.hpp"

namespace troupe::jinja {
namespace {

/// Reads the part of an item that an `attribute` argument names, such as "function.name".
class Getter {
 public:
  explicit Getter(const Value& attribute, Value fallback = Value::none())
      : fallback_(std::move(fallback)) {
    if (attribute.is(Kind::string)) {
      for (const Value& part : Iteration(call_string_method("split", attribute, {{"."}}))) {
        path_.push_back(parse_integer(part.text(), 10).value_or(part));
      }
    } else if (!attribute.is(Kind::none)) {
      path_.push_back(attribute);
    }
  }

  Value operator()(Value item) const {
    spend(1 + path_.size());
    for (const Value& part : path_) {
      item = get_item(item, part);
      if (item.is(Kind::undefined) && !fallback_.is(Kind::none)) item = fallback_;
    }
    return item;
  }

  /// The part as it is compared.
  Value key(const Value& item, const Value& case_sensitive) const {
    Value part = (*this)(item);
    return part.is(Kind::string) && !truthy(case_sensitive) ? lower(part.text()) : part;
  }

 private:
  Items path_;
  Value fallback_;
};

Value generator(Items items) {
  return {std::move(items), Flavor::generator};
}

Value to_list(const Value& values) {
  return Iteration(values).copy();
}

Value first(const Value& values) {
  if (is_indexable(values)) return get_item(values, 0);
  const Iteration items(values);
  if (items.items().empty()) return {};
  if (values.is(Flavor::generator)) values.list().consumed -= items.items().size() - 1;
  return items.items().front();
}

Value last(const Value& values) {
  if (values.is(Flavor::generator)) values.mismatch("a sequence with a last item");
  return get_item(is_indexable(values) ? values : to_list(values), -1);
}

Value reverse(const Value& values) {
  if (values.is(Kind::string)) return get_slice(values, Value::none(), Value::none(), -1);
  Items items = Iteration(values).copy();
  std::reverse(items.begin(), items.end());
  return {std::move(items), values.is(Flavor::generator) ? Flavor::list : Flavor::generator};
}

Value items_of(const Value& dict) {
  return generator(dict.is(Kind::undefined) ? Items() : pairs_of(dict.dict()));
}

Value join(const Value& values, Arguments& arguments) {
  const auto [separator, attribute] = arguments.bind({{"d", ""}, {"attribute", Value::none()}});
  const Getter get(attribute);
  const Iteration items(values);
  Text result;
  for (const Value& item : items) {
    if (&item != items.items().data()) print(result, separator);
    print(result, get(item));
  }
  return result;
}

Value sum(const Value& values, Arguments& arguments) {
  auto [attribute, total] = arguments.bind({{"attribute", Value::none()}, {"start", 0}});
  const Getter get(attribute);
  for (const Value& item : Iteration(values)) total = add(total, get(item));
  return total;
}

// Applies a filter or test that an argument names.
Value apply_named(bool is_filter, const Value& name, const Value& subject, Arguments arguments) {
  const Descent descent;
  const Builtin builtin = is_filter ? find_filter(name.text()) : find_test(name.text());
  if (!builtin) unknown_builtin(is_filter ? "filter" : "test", name);
  return builtin(subject, arguments);
}

Value map(const Value& values, Arguments& arguments) {
  Items mapped;
  if (!truthy(values)) return generator(mapped);
  if (arguments.positional.empty()) {
    const auto [attribute, fallback] = arguments.bind({{"attribute"}, {"default", Value::none()}});
    const Getter get(attribute, fallback);
    for (const Value& item : Iteration(values)) mapped.push_back(get(item));
  } else {
    const Value name = arguments.shift("filter");
    for (const Value& item : Iteration(values)) {
      mapped.push_back(apply_named(true, name, item, arguments));
    }
  }
  return generator(std::move(mapped));
}

template <bool Keep, bool ByAttribute>
Value select(const Value& values, Arguments& arguments) {
  Items kept;
  if (!truthy(values)) return generator(kept);
  const Getter get(ByAttribute ? arguments.shift("attribute") : Value::none());
  const bool has_test = !arguments.positional.empty();
  const Value name = has_test ? arguments.shift("test") : Value();
  for (const Value& item : Iteration(values)) {
    const Value verdict = has_test ? apply_named(false, name, get(item), arguments) : get(item);
    if (truthy(verdict) == Keep) kept.push_back(item);
  }
  return generator(std::move(kept));
}

template <class Key>
Items sorted(const Value& values, bool descending, Key key_of) {
  Vector<Dict::Entry> keyed;
  for (const Value& item : Iteration(values)) keyed.emplace_back(key_of(item), item);
  std::stable_sort(keyed.begin(), keyed.end(), [descending](const auto& a, const auto& b) {
    return std::is_lt(descending ? compare(b.first, a.first) : compare(a.first, b.first));
  });
  Items items;
  for (Dict::Entry& entry : keyed) items.push_back(std::move(entry.second));
  return items;
}

Value sort(const Value& values, Arguments& arguments) {
  const auto options =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", Value::none()}});
  const Value &descending = options[0], &case_sensitive = options[1], &attribute = options[2];
  Vector<Getter> getters;
  if (attribute.is(Kind::string)) {
    for (const Value& path : Iteration(call_string_method("split", attribute, {{","}}))) {
      getters.emplace_back(path);
    }
  } else {
    getters.emplace_back(attribute);
  }
  return sorted(values, truthy(descending), [&](const Value& item) {
    Items key;
    for (const Getter& get : getters) key.push_back(get.key(item, case_sensitive));
    return Value(std::move(key));
  });
}

Value dictsort(const Value& dict, Arguments& arguments) {
  const auto options =
      arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  const Value &case_sensitive = options[0], &by = options[1], &descending = options[2];
  if (by.text() != "key" && by.text() != "value") fail("dictsort sorts by 'key' or by 'value'");
  const Getter get(by.text() == "key" ? 0 : 1);
  return sorted(pairs_of(dict.dict()), truthy(descending),
                [&](const Value& pair) { return get.key(pair, case_sensitive); });
}

Value groupby(const Value& values, Arguments& arguments) {
  const auto options =
      arguments.bind({{"attribute"}, {"default", Value::none()}, {"case_sensitive", false}});
  const Getter get(options[0], options[1]);
  const auto key_of = [&](const Value& item) { return get.key(item, options[2]); };
  const Items items = sorted(values, false, key_of);
  Items groups;
  for (auto start = items.begin(); start != items.end();) {
    const Value key = key_of(*start);
    const auto end = std::find_if(start + 1, items.end(),
                                  [&](const Value& item) { return !equal(key_of(item), key); });
    groups.emplace_back(Items{get(*start), Items(start, end)}, Flavor::group);
    start = end;
  }
  return groups;
}

// The items, each after the key by which `unique`, `min` and `max` compare it.
Vector<Dict::Entry> with_keys(const Value& values, Arguments& arguments) {
  const auto [case_sensitive, attribute] =
      arguments.bind({{"case_sensitive", false}, {"attribute", Value::none()}});
  const Getter get(attribute);
  Vector<Dict::Entry> keyed;
  for (const Value& item : Iteration(values))
    keyed.emplace_back(get.key(item, case_sensitive), item);
  return keyed;
}

Value unique(const Value& values, Arguments& arguments) {
  Dict seen;
  Items kept;
  for (const auto& [key, item] : with_keys(values, arguments)) {
    if (!seen.find(key)) kept.push_back(item);
    seen.set(key, true);
  }
  return generator(std::move(kept));
}

template <Relation Better>
Value extreme(const Value& values, Arguments& arguments) {
  const auto keyed = with_keys(values, arguments);
  const auto best = std::min_element(keyed.begin(), keyed.end(), [](auto& a, auto& b) {
    return truthy(relation<Better>(a.first, b.first));
  });
  return best == keyed.end() ? Value() : best->second;
}

Value batch(const Value& values, Arguments& arguments) {
  const auto [count, fill] = arguments.bind({{"linecount"}, {"fill_with", Value::none()}});
  if (count.integer() < 1) fail("batch needs a size of at least 1");
  const Iteration items(values);
  Items batches;
  for (std::span<const Value> rest = items.items(); !rest.empty();) {
    const auto head = rest.first(std::min<std::size_t>(count.integer(), rest.size()));
    rest = rest.subspan(head.size());
    Items row(head.begin(), head.end());
    while (!fill.is(Kind::none) && std::ssize(row) < count.integer()) row.push_back(fill);
    batches.emplace_back(std::move(row));
  }
  return generator(std::move(batches));
}

constexpr NamedBuiltin filters[] = {
    {"length", unary<length>},
    {"count", unary<length>},
    {"list", unary<to_list>},
    {"first", unary<first>},
    {"last", unary<last>},
    {"reverse", unary<reverse>},
    {"items", unary<items_of>},
    {"join", join},
    {"sum", sum},
    {"map", map},
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
    {"sort", sort},
    {"dictsort", dictsort},
    {"groupby", groupby},
    {"unique", unique},
    {"min", extreme<Relation::less>},
    {"max", extreme<Relation::greater>},
    {"batch", batch},
};

}  // namespace

Builtins sequence_filters() {
  return filters;
}

}  // namespace troupe::jinja
