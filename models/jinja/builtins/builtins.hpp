#pragma once

#include <span>

#include "models/jinja/values/arguments.hpp"

namespace troupe::jinja {

/// A filter, a test, a method or, with an undefined subject, a global function.
using Builtin = Value (*)(const Value& subject, Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};
using Builtins = std::span<const NamedBuiltin>;

Builtins string_methods();
Builtins scalar_filters();
Builtins sequence_filters();

/// These return null for an unknown name.
Builtin find_builtin(Builtins table, std::string_view name);
Builtin find_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_global(std::string_view name);

[[noreturn]] void unknown_builtin(std::string_view kind, const Value& name);

/// A builtin and its subject as a value that can be called.
Value bound(Builtin function, const Value& subject = {});

/// Calls a string method that exists on the str() of a value.
Value call_string_method(std::string_view name, const Value& subject, Arguments arguments = {});

/// Python's dict(...).
Dict make_dict(Arguments& arguments);

/// Makes a builtin of a function of the subject alone.
template <auto Function>
Value unary(const Value& subject, Arguments& arguments) {
  arguments.expect_no_more();
  return Function(subject);
}

}  // namespace troupe::jinja
