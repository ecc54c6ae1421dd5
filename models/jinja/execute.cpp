#include <algorithm>

#include "kernels/error.hpp"
#include "models/jinja/interpreter.hpp"
#include "models/jinja/loop.hpp"
#include "models/jinja/values/print.hpp"

namespace troupe::jinja {

using Type = Statement::Type;

struct Interpreter::Macro : Native {
  Macro(Interpreter& owner, const Statement& source, Scope& scope)
      : interpreter(owner), definition(source), home(scope.watch()) {}

  std::string_view type_name() const override { return "macro"; }

  Value call(Arguments& arguments) override {
    const auto scope = home.lock();
    if (!scope) fail("the macro '{}' is called after its block ended", definition.name.text());
    return interpreter.call_macro(definition, *scope, arguments);
  }

  Interpreter& interpreter;
  const Statement& definition;
  std::weak_ptr<const Scope> home;
};

struct Interpreter::NamespaceMaker : Native {
  explicit NamespaceMaker(Interpreter& owner) : interpreter(owner) {}

  Value call(Arguments& arguments) override {
    const auto& made = interpreter.namespaces_.emplace_back(make<Namespace>());
    made->attributes = make_dict(arguments);
    return made;
  }

  Interpreter& interpreter;
};

Interpreter::~Interpreter() {
  for (const auto& made : namespaces_) made->attributes = {};
}

Text Interpreter::render(const Body& body, const Dict& variables) {
  Scope scope(nullptr);
  scope.set("namespace", make<NamespaceMaker>(*this));
  for (const auto& [name, value] : variables.entries()) scope.set(name.text(), value);
  Text out;
  execute(body, scope, out);
  return out;
}

Interpreter::Flow Interpreter::execute(const Body& body, Scope& scope, Text& out) {
  const Descent descent;
  for (const Statement& statement : body) {
    line_ = statement.line;
    if (const Flow flow = execute(statement, scope, out); flow != Flow::onward) return flow;
  }
  return Flow::onward;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, Scope& scope, Text& out) {
  const std::vector<Expression>& expressions = statement.expressions;
  switch (statement.type) {
    case Type::print: print(out, evaluate(expressions[0], scope)); break;
    case Type::assign: assign(expressions[0], evaluate(expressions[1], scope), scope); break;
    case Type::macro: scope.set(statement.name.text(), make<Macro>(*this, statement, scope)); break;
    case Type::call: call_block(statement, scope, out); break;
    case Type::branch: return branch(statement, scope, out);
    case Type::loop: return loop(statement, evaluate(expressions[1], scope), 0, scope, out);
    case Type::capture:
    case Type::filter: return filtered_block(statement, scope, out);
    case Type::scope: return scoped_block(statement, scope, out);
    case Type::break_loop: return Flow::break_loop;
    case Type::continue_loop: return Flow::continue_loop;
  }
  return Flow::onward;
}

void Interpreter::assign(const Expression& target, const Value& value, Scope& scope) {
  if (target.type == Expression::Type::variable) return scope.set(target.value.text(), value);
  if (target.type == Expression::Type::attribute) {
    const Value owner = evaluate(target.operands[0], scope);
    auto* space = owner.is(Kind::native) ? dynamic_cast<Namespace*>(&owner.native()) : nullptr;
    if (!space) owner.mismatch("a namespace to assign to");
    return space->attributes.set(target.value, value);
  }
  const Iteration parts(value);
  if (parts.items().size() != target.operands.size()) {
    fail("cannot unpack {} values into {} names", parts.items().size(), target.operands.size());
  }
  spend(target.operands.size());
  for (std::size_t i = 0; i < target.operands.size(); ++i) {
    assign(target.operands[i], parts.items()[i], scope);
  }
}

Interpreter::Flow Interpreter::branch(const Statement& statement, Scope& scope, Text& out) {
  for (std::size_t i = 0; i < statement.bodies.size(); ++i) {
    if (i == statement.expressions.size() || truthy(evaluate(statement.expressions[i], scope))) {
      return execute(statement.bodies[i], scope, out);
    }
  }
  return Flow::onward;
}

Interpreter::Flow Interpreter::loop(const Statement& statement, const Value& iterable, int level,
                                    Scope& scope, Text& out) {
  const Expression& target = statement.expressions[0];
  const auto hooks = make<Loop::Hooks>();
  if (statement.expressions.size() > 2) {
    hooks->condition = [&](const Value& item) {
      Scope trial(&scope);
      assign(target, item, trial);
      return truthy(evaluate(statement.expressions[2], trial));
    };
  }
  if (statement.recursive) {
    hooks->recurse = [&](const Value& children) {
      Text text;
      loop(statement, children, level + 1, scope, text);
      return Value(std::move(text));
    };
  }
  const auto state = make<Loop>(iterable, level, hooks);
  Scope inner(&scope);
  // As in Jinja, `else` runs unless some pass reached the end of the body.
  bool completed = false;
  while (const std::optional<Value> item = state->advance()) {
    inner.set("loop", state);
    assign(target, *item, inner);
    const Flow flow = execute(statement.bodies[0], inner, out);
    inner.clear();
    completed |= flow == Flow::onward;
    if (flow == Flow::break_loop) break;
  }
  if (completed || statement.bodies.size() == 1) return Flow::onward;
  return execute(statement.bodies[1], inner, out);
}

Interpreter::Flow Interpreter::filtered_block(const Statement& statement, Scope& scope, Text& out) {
  Scope inner(&scope);
  Text text;
  const Flow flow = execute(statement.bodies[0], inner, text);
  if (flow != Flow::onward) return flow;
  inner.set(block_variable, std::move(text));
  const Value result = evaluate(statement.expressions.back(), inner);
  if (statement.type == Type::capture) {
    assign(statement.expressions[0], result, scope);
  } else {
    print(out, result);
  }
  return flow;
}

Interpreter::Flow Interpreter::scoped_block(const Statement& statement, Scope& scope, Text& out) {
  Scope inner(&scope);
  for (std::size_t i = 0; i < statement.expressions.size(); i += 2) {
    assign(statement.expressions[i], evaluate(statement.expressions[i + 1], scope), inner);
  }
  return execute(statement.bodies[0], inner, out);
}

void Interpreter::call_block(const Statement& statement, Scope& scope, Text& out) {
  const Statement& caller = statement.bodies[0][0];
  Arguments arguments;
  arguments.named.emplace_back(caller.name, make<Macro>(*this, caller, scope));
  print(out, call(statement.expressions[0], scope, std::move(arguments)));
}

Value Interpreter::call_macro(const Statement& macro, const Scope& home, Arguments& arguments) {
  Scope scope(&home);
  const Items& positional = arguments.positional;
  const std::size_t count = macro.expressions.size();
  spend(count);
  if (macro.uses_caller) {
    scope.set("caller", arguments.take("caller").value_or(Value::undefined("caller")));
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Expression& parameter = macro.expressions[i];
    const std::string_view name = parameter.value.text();
    std::optional<Value> value = i < positional.size() ? positional[i] : arguments.take(name);
    if (!value && !parameter.operands.empty()) value = evaluate(parameter.operands[0], scope);
    scope.set(name, value.value_or(Value::undefined(parameter.value)));
  }
  if (macro.uses_kwargs) {
    scope.set("kwargs", arguments.keywords());
    arguments.named.clear();
  }
  if (macro.uses_varargs) {
    const auto extra = std::span(positional).subspan(std::min(count, positional.size()));
    scope.set("varargs", {Items(extra.begin(), extra.end()), Flavor::tuple});
  }
  arguments.expect_no_more(macro.uses_varargs ? positional.size() : count);
  Text text;
  execute(macro.bodies[0], scope, text);
  return text;
}

}  // namespace troupe::jinja
