#include "models/jinja/builtins/access.hpp"
#include "models/jinja/interpreter.hpp"
#include "models/jinja/values/operators.hpp"
#include "models/jinja/values/print.hpp"

namespace troupe::jinja {

using Type = Expression::Type;

Value Interpreter::evaluate(const Expression& expression, const Scope& scope) {
  const Descent descent;
  switch (expression.type) {
    case Type::variable: return variable(expression.value, scope);
    case Type::list:
    case Type::tuple:
    case Type::dict: return collection(expression, scope);
    case Type::attribute:
    case Type::item:
    case Type::slice: return lookup(expression, scope);
    case Type::call:
    case Type::filter:
    case Type::test: return call(expression, scope);
    case Type::binary: return binary(expression, scope);
    case Type::comparison: return comparison(expression, scope);
    case Type::negation:
    case Type::conjunction:
    case Type::disjunction:
    case Type::conditional: return logic(expression, scope);
    case Type::concat: return concat(expression, scope);
    default: return expression.value;
  }
}

Value Interpreter::variable(const Value& name, const Scope& scope) {
  if (const Value* value = scope.find(name.text())) return *value;
  const Builtin global = find_global(name.text());
  return global ? bound(global) : Value::undefined(name);
}

Value Interpreter::collection(const Expression& expression, const Scope& scope) {
  Items items;
  items.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) items.push_back(evaluate(operand, scope));
  line_ = expression.line;
  if (expression.type != Type::dict) {
    return {std::move(items), expression.type == Type::list ? Flavor::list : Flavor::tuple};
  }
  Dict dict;
  for (std::size_t i = 0; i < items.size(); i += 2) dict.set(items[i], items[i + 1]);
  return dict;
}

Value Interpreter::lookup(const Expression& expression, const Scope& scope) {
  std::array<Value, 4> values;
  for (std::size_t i = 0; i < expression.operands.size(); ++i) {
    values[i] = evaluate(expression.operands[i], scope);
  }
  line_ = expression.line;
  if (expression.type == Type::attribute) return get_attribute(values[0], expression.value);
  if (expression.type == Type::item) return get_item(values[0], values[1]);
  return get_slice(values[0], values[1], values[2], values[3]);
}

Value Interpreter::call(const Expression& expression, const Scope& scope, Arguments arguments) {
  const Value subject = evaluate(expression.operands[0], scope);
  for (const Expression& argument : std::span(expression.operands).subspan(1)) {
    add_argument(arguments, argument, scope);
  }
  line_ = expression.line;
  if (expression.type == Type::call) return subject.native().call(arguments);
  if (!expression.builtin) {
    unknown_builtin(expression.type == Type::filter ? "filter" : "test", expression.value);
  }
  return expression.builtin(subject, arguments);
}

void Interpreter::add_argument(Arguments& arguments, const Expression& argument,
                               const Scope& scope) {
  const bool wrapped = argument.type == Type::keyword || argument.type == Type::spread ||
                       argument.type == Type::spread_dict;
  Value value = evaluate(wrapped ? argument.operands[0] : argument, scope);
  if (argument.type == Type::keyword) {
    arguments.named.emplace_back(argument.value, std::move(value));
  } else if (argument.type == Type::spread) {
    for (const Value& item : Iteration(value)) arguments.positional.push_back(item);
  } else if (argument.type == Type::spread_dict) {
    for (const Dict::Entry& entry : value.dict().entries()) arguments.named.push_back(entry);
  } else {
    arguments.positional.push_back(std::move(value));
  }
}

Value Interpreter::binary(const Expression& expression, const Scope& scope) {
  const Value left = evaluate(expression.operands[0], scope);
  const Value right = evaluate(expression.operands[1], scope);
  line_ = expression.line;
  return expression.apply(left, right);
}

Value Interpreter::comparison(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (const Expression& link : std::span(expression.operands).subspan(1)) {
    Value right = evaluate(link.operands[0], scope);
    line_ = link.line;
    if (!truthy(link.apply(left, right))) return false;
    left = std::move(right);
  }
  return true;
}

Value Interpreter::logic(const Expression& expression, const Scope& scope) {
  Value first = evaluate(expression.operands[0], scope);
  const bool holds = truthy(first);
  if (expression.type == Type::negation) return !holds;
  if (expression.type == Type::conditional) {
    return evaluate(expression.operands[holds ? 1 : 2], scope);
  }
  if (holds == (expression.type == Type::disjunction)) return first;
  return evaluate(expression.operands[1], scope);
}

Value Interpreter::concat(const Expression& expression, const Scope& scope) {
  Value result = to_string(evaluate(expression.operands[0], scope));
  for (const Expression& part : std::span(expression.operands).subspan(1)) {
    result = result.followed_by(to_string(evaluate(part, scope)).text());
  }
  return result;
}

}  // namespace troupe::jinja
