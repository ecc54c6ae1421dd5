#pragma once

#include "models/jinja/values/value.hpp"

namespace troupe::jinja {

/// Python's getattr: methods and the attributes of objects, but not the items of a dict.
std::optional<Value> own_attribute(const Value& subject, const Value& name);

/// `subject.name`: an attribute, else an item, else undefined.
Value get_attribute(const Value& subject, const Value& name);

/// `subject[key]`: an item, else an attribute, else undefined.
Value get_item(const Value& subject, const Value& key);

/// `subject[start:stop:step]`, with None for a part left out.
Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step);

/// The (key, value) tuples of a dict.
Items pairs_of(const Dict& dict);

}  // namespace troupe::jinja
