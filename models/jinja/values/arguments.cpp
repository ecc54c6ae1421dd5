#include "models/jinja/values/arguments.hpp"

#include "kernels/error.hpp"

namespace troupe::jinja {

std::optional<Value> Arguments::take(std::string_view name) {
  spend_on_bytes(named.size() * (name.size() + 16));
  for (auto entry = named.begin(); entry != named.end(); ++entry) {
    if (entry->first.text() != name) continue;
    Value value = std::move(entry->second);
    named.erase(entry);
    return value;
  }
  return std::nullopt;
}

Value Arguments::shift(std::string_view name) {
  if (positional.empty()) fail("the argument '{}' is missing", name);
  Value value = std::move(positional.front());
  positional.erase(positional.begin());
  return value;
}

void Arguments::expect_no_more(std::size_t used) const {
  if (!named.empty()) fail("unexpected argument '{:.100}'", named.front().first.text());
  if (positional.size() > used) {
    fail("expected at most {} arguments, not {}", used, positional.size());
  }
}

void Arguments::bind(std::span<const Parameter> parameters, std::span<Value> values) {
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto& [name, fallback] = parameters[i];
    std::optional<Value> value = i < positional.size() ? positional[i] : take(name);
    if (!value) value = fallback;
    if (!value) fail("the argument '{}' is missing", name);
    values[i] = std::move(*value);
  }
  expect_no_more(parameters.size());
}

Dict Arguments::keywords() const {
  Dict dict;
  for (const auto& [name, value] : named) dict.set(name, value);
  return dict;
}

}  // namespace troupe::jinja
