#include "models/jinja/builtins/builtins.hpp"

#include "kernels/error.hpp"

namespace troupe::jinja {
namespace {

struct Bound : Native {
  Value call(Arguments& arguments) override { return function(subject, arguments); }

  Builtin function = nullptr;
  Value subject;
};

}  // namespace

Builtin find_builtin(Builtins table, std::string_view name) {
  for (const NamedBuiltin& builtin : table) {
    if (builtin.name == name) return builtin.function;
  }
  return nullptr;
}

Builtin find_filter(std::string_view name) {
  const Builtin scalar = find_builtin(scalar_filters(), name);
  return scalar ? scalar : find_builtin(sequence_filters(), name);
}

void unknown_builtin(std::string_view kind, const Value& name) {
  fail("there is no {} named '{:.100}'", kind, name.text());
}

Value bound(Builtin function, const Value& subject) {
  auto result = make<Bound>();
  result->hold(subject);
  result->function = function;
  result->subject = subject;
  return result;
}

}  // namespace troupe::jinja
