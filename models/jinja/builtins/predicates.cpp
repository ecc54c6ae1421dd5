#include "models/jinja/builtins/builtins.hpp"
#include "models/jinja/values/operators.hpp"

namespace troupe::jinja {
namespace {

template <auto Function>
Value binary(const Value& subject, Arguments& arguments) {
  return Function(subject, arguments.bind({{"other"}})[0]);
}

template <Kind Wanted>
bool has_kind(const Value& value) {
  return value.is(Wanted);
}

bool is_defined(const Value& value) {
  return !value.is(Kind::undefined);
}

bool is_number(const Value& value) {
  return value.is_number();
}

bool is_sequence(const Value& value) {
  return is_indexable(value) || value.is(Kind::dict) || value.is(Kind::undefined);
}

bool is_callable(const Value& value) {
  return value.is(Kind::native) ? value.native().callable() : value.is(Kind::undefined);
}

bool is_escaped(const Value& value) {
  return value.is_markup();
}

bool is_same(const Value& left, const Value& right) {
  if (left.kind() != right.kind() || left.is(Kind::undefined)) return false;
  return (left.is(Kind::string) || left.object() == right.object()) && equal(left, right);
}

template <bool Wanted>
bool is_exactly(const Value& value) {
  return is_same(value, Wanted);
}

template <int Remainder>
bool has_parity(const Value& value) {
  return equal(modulo(value, 2), Remainder);
}

bool is_divisible(const Value& value, const Value& divisor) {
  return equal(modulo(value, divisor), 0);
}

template <bool Upper>
Value has_case(const Value& value) {
  return call_string_method(Upper ? "isupper" : "islower", value);
}

template <Builtin (*Find)(std::string_view)>
bool names_builtin(const Value& name) {
  return name.is(Kind::string) && Find(name.text()) != nullptr;
}

template <Relation Wanted>
constexpr Builtin compares = binary<relation<Wanted>>;

constexpr NamedBuiltin tests[] = {
    {"defined", unary<is_defined>},
    {"undefined", unary<has_kind<Kind::undefined>>},
    {"none", unary<has_kind<Kind::none>>},
    {"boolean", unary<has_kind<Kind::boolean>>},
    {"integer", unary<has_kind<Kind::integer>>},
    {"float", unary<has_kind<Kind::real>>},
    {"string", unary<has_kind<Kind::string>>},
    {"mapping", unary<has_kind<Kind::dict>>},
    {"number", unary<is_number>},
    {"sequence", unary<is_sequence>},
    {"iterable", unary<is_iterable>},
    {"callable", unary<is_callable>},
    {"escaped", unary<is_escaped>},
    {"true", unary<is_exactly<true>>},
    {"false", unary<is_exactly<false>>},
    {"odd", unary<has_parity<1>>},
    {"even", unary<has_parity<0>>},
    {"upper", unary<has_case<true>>},
    {"lower", unary<has_case<false>>},
    {"filter", unary<names_builtin<find_filter>>},
    {"test", unary<names_builtin<find_test>>},
    {"divisibleby", binary<is_divisible>},
    {"sameas", binary<is_same>},
    {"in", compares<Relation::in>},
    {"==", compares<Relation::equal>},
    {"eq", compares<Relation::equal>},
    {"equalto", compares<Relation::equal>},
    {"!=", compares<Relation::unequal>},
    {"ne", compares<Relation::unequal>},
    {"<", compares<Relation::less>},
    {"lt", compares<Relation::less>},
    {"lessthan", compares<Relation::less>},
    {"<=", compares<Relation::at_most>},
    {"le", compares<Relation::at_most>},
    {">", compares<Relation::greater>},
    {"gt", compares<Relation::greater>},
    {"greaterthan", compares<Relation::greater>},
    {">=", compares<Relation::at_least>},
    {"ge", compares<Relation::at_least>},
};

}  // namespace

Builtin find_test(std::string_view name) {
  return find_builtin(tests, name);
}

}  // namespace troupe::jinja
