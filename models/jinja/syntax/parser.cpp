#include "models/jinja/syntax/parser.hpp"

#include <algorithm>
#include <utility>

#include "kernels/error.hpp"
#include "models/jinja/syntax/expression_parser.hpp"

namespace troupe::jinja {
namespace {

using Type = Statement::Type;
using Node = Expression::Type;

class Parser : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  /// Reads statements up to a tag that one of `enders` starts, and stops at that name.
  Body body(std::initializer_list<std::string_view> enders) {
    const Nesting nesting(*this);
    Body result;
    while (peek().type != Token::Type::end) {
      Statement statement{.line = peek().line};
      if (peek().type == Token::Type::text) {
        statement.expressions.push_back(node(Node::constant, next().value));
      } else if (accept("{{")) {
        statement.expressions.push_back(tuple(&Parser::expression));
        expect("}}");
      } else {
        expect("{%");
        if (std::any_of(enders.begin(), enders.end(), [&](auto end) { return at(end); })) {
          return result;
        }
        tag(statement, enders);
        expect("%}");
      }
      result.push_back(std::move(statement));
    }
    if (enders.size() > 0) unexpected(fmt::format("'{}'", *enders.begin()));
    return result;
  }

 private:
  void tag(Statement& statement, std::initializer_list<std::string_view> enders) {
    if (accept("if")) return branch(statement);
    if (accept("for")) return loop(statement);
    if (accept("set")) return assignment(statement);
    if (accept("macro")) return macro(statement);
    if (accept("call")) return call(statement);
    if (accept("filter")) return filter_block(statement);
    if (accept("with")) return with(statement);
    if (accept("generation")) {
      statement.type = Type::scope;
      return block(statement, "endgeneration");
    }
    if (at("break") || at("continue")) {
      statement.type = at("break") ? Type::break_loop : Type::continue_loop;
      if (!in_loop_) fail("'{}' is outside a loop", peek().spelling);
      next();
      return;
    }
    const Value unknown = name();
    if (enders.size() == 0) fail("the tag '{:.100}' is unknown or out of place", unknown.text());
    fail("the tag '{:.100}' is unknown, or '{}' is missing", unknown.text(), *enders.begin());
  }

  // Ends the open tag and adds a body to the statement.
  void open_body(Statement& statement, std::initializer_list<std::string_view> enders) {
    accept(":");
    expect("%}");
    statement.bodies.push_back(body(enders));
  }

  void block(Statement& statement, std::string_view ender) {
    open_body(statement, {ender});
    expect(ender);
  }

  void branch(Statement& statement) {
    statement.type = Type::branch;
    do {
      statement.expressions.push_back(tuple(&Parser::disjunction));
      open_body(statement, {"endif", "elif", "else"});
    } while (accept("elif"));
    if (accept("else")) open_body(statement, {"endif"});
    expect("endif");
  }

  static void check_target(const Expression& target) {
    if (target.type != Node::variable && target.type != Node::tuple) {
      fail("only names and attributes of a namespace can be assigned to");
    }
    std::for_each(target.operands.begin(), target.operands.end(), check_target);
  }

  Expression target() {
    Expression result = tuple(&Parser::primary);
    check_target(result);
    return result;
  }

  void loop(Statement& statement) {
    statement.type = Type::loop;
    statement.expressions.push_back(target());
    expect("in");
    statement.expressions.push_back(tuple(&Parser::disjunction));
    if (accept("if")) statement.expressions.push_back(expression());
    statement.recursive = accept("recursive");
    const bool outer = std::exchange(in_loop_, true);
    open_body(statement, {"endfor", "else"});
    in_loop_ = outer;
    if (accept("else")) open_body(statement, {"endfor"});
    expect("endfor");
  }

  Expression block_filters(bool first_without_bar) {
    Expression result = node(Node::variable, block_variable);
    if (first_without_bar) result = filter(std::move(result));
    while (accept("|")) result = filter(std::move(result));
    return result;
  }

  void assignment(Statement& statement) {
    if (at(".", 1)) {
      Expression owner = node(Node::variable, name());
      expect(".");
      statement.expressions.push_back(node(Node::attribute, name(), std::move(owner)));
    } else {
      statement.expressions.push_back(target());
    }
    if (accept("=")) {
      statement.type = Type::assign;
      statement.expressions.push_back(tuple(&Parser::expression));
    } else {
      statement.type = Type::capture;
      statement.expressions.push_back(block_filters(false));
      block(statement, "endset");
    }
  }

  void filter_block(Statement& statement) {
    statement.type = Type::filter;
    statement.expressions.push_back(block_filters(true));
    block(statement, "endfilter");
  }

  void with(Statement& statement) {
    statement.type = Type::scope;
    while (!at("%}")) {
      if (!statement.expressions.empty()) expect(",");
      statement.expressions.push_back(target());
      expect("=");
      statement.expressions.push_back(expression());
    }
    block(statement, "endwith");
  }

  void parameters(Statement& statement) {
    expect("(");
    while (more_items(statement.expressions.empty(), ")")) {
      const Value parameter = name();
      statement.expressions.push_back(accept("=") ? node(Node::keyword, parameter, expression())
                                                  : node(Node::variable, parameter));
    }
  }

  void macro_body(Statement& statement, std::string_view ender) {
    statement.type = Type::macro;
    const std::size_t start = position_;
    const bool outer = std::exchange(in_loop_, false);
    block(statement, ender);
    in_loop_ = outer;
    for (std::size_t i = start; i < position_; ++i) {
      if (tokens_[i].type != Token::Type::name || tokens_[i - 1].spelling == ".") continue;
      statement.uses_varargs |= tokens_[i].spelling == "varargs";
      statement.uses_kwargs |= tokens_[i].spelling == "kwargs";
      statement.uses_caller |= tokens_[i].spelling == "caller";
    }
  }

  void macro(Statement& statement) {
    statement.name = name();
    parameters(statement);
    macro_body(statement, "endmacro");
  }

  void call(Statement& statement) {
    statement.type = Type::call;
    Statement& caller = statement.bodies.emplace_back().emplace_back();
    caller.name = "caller";
    if (at("(")) parameters(caller);
    statement.expressions.push_back(expression());
    if (statement.expressions[0].type != Node::call) fail("'call' must be followed by a call");
    macro_body(caller, "endcall");
  }

  bool in_loop_ = false;
};

// Jinja refuses an unknown filter or test at once, unless it stands directly under a condition.
void check_builtins(const Expression& expression, bool conditional, int& line) {
  const bool named = expression.type == Node::filter || expression.type == Node::test;
  if (named && !expression.builtin && !conditional) {
    line = expression.line;
    unknown_builtin(expression.type == Node::filter ? "filter" : "test", expression.value);
  }
  for (const Expression& operand : expression.operands) {
    check_builtins(operand, conditional || expression.type == Node::conditional, line);
  }
}

void check_builtins(const Body& body, bool conditional, int& line) {
  for (const Statement& statement : body) {
    const bool branch = statement.type == Type::branch;
    for (const Expression& expression : statement.expressions) {
      check_builtins(expression, conditional || branch, line);
    }
    for (const Body& inner : statement.bodies) check_builtins(inner, branch, line);
  }
}

}  // namespace

Body parse(std::string_view source, int& line) {
  const std::string normalized = normalize_newlines(source);
  Body body = Parser(tokenize(normalized, line), line).body({});
  check_builtins(body, false, line);
  return body;
}

}  // namespace troupe::jinja
