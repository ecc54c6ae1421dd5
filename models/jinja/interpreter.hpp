#pragma once

#include "models/jinja/scope.hpp"
#include "models/jinja/syntax/tree.hpp"

namespace troupe::jinja {

/// One rendering of a parsed template. evaluate.cpp has the expressions, execute.cpp the tags.
class Interpreter {
 public:
  /// `line` follows the progress, for errors.
  explicit Interpreter(int& line) : line_(line) {}
  Interpreter(const Interpreter&) = delete;
  ~Interpreter();

  Text render(const Body& body, const Dict& variables);

 private:
  enum class Flow { onward, break_loop, continue_loop };
  struct Macro;
  struct NamespaceMaker;

  Value evaluate(const Expression& expression, const Scope& scope);
  static Value variable(const Value& name, const Scope& scope);
  Value collection(const Expression& expression, const Scope& scope);
  Value lookup(const Expression& expression, const Scope& scope);
  Value call(const Expression& expression, const Scope& scope, Arguments arguments = {});
  void add_argument(Arguments& arguments, const Expression& argument, const Scope& scope);
  Value binary(const Expression& expression, const Scope& scope);
  Value comparison(const Expression& expression, const Scope& scope);
  Value logic(const Expression& expression, const Scope& scope);
  Value concat(const Expression& expression, const Scope& scope);

  Flow execute(const Body& body, Scope& scope, Text& out);
  Flow execute(const Statement& statement, Scope& scope, Text& out);
  void assign(const Expression& target, const Value& value, Scope& scope);
  Flow branch(const Statement& statement, Scope& scope, Text& out);
  Flow loop(const Statement& statement, const Value& iterable, int level, Scope& scope, Text& out);
  Flow filtered_block(const Statement& statement, Scope& scope, Text& out);
  Flow scoped_block(const Statement& statement, Scope& scope, Text& out);
  void call_block(const Statement& statement, Scope& scope, Text& out);
  Value call_macro(const Statement& macro, const Scope& home, Arguments& arguments);

  int& line_;
  /// Every namespace made. They can form cycles and long chains, so they are emptied at the end.
  Vector<std::shared_ptr<Namespace>> namespaces_;
};

}  // namespace troupe::jinja
