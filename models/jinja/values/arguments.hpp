#pragma once

#include <array>
#include <span>

#include "models/jinja/values/value.hpp"

namespace troupe::jinja {

struct Parameter {
  std::string_view name;
  /// Absent if the argument is required.
  std::optional<Value> fallback;
};

/// The arguments of one call.
struct Arguments {
  /// Removes and returns a keyword argument.
  std::optional<Value> take(std::string_view name);
  /// Removes and returns the first positional argument, which is required.
  Value shift(std::string_view name);
  /// Fails if the call has a keyword not yet taken, or more than `used` positional arguments.
  void expect_no_more(std::size_t used = 0) const;

  /// Matches the arguments to parameters, as Python does.
  template <std::size_t Count>
  std::array<Value, Count> bind(const Parameter (&parameters)[Count]) {
    std::array<Value, Count> values;
    bind(parameters, values);
    return values;
  }
  void bind(std::span<const Parameter> parameters, std::span<Value> values);

  Dict keywords() const;

  Items positional;
  Vector<Dict::Entry> named;
};

}  // namespace troupe::jinja
