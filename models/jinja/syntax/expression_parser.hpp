#pragma once

#include "models/jinja/syntax/lexer.hpp"
#include "models/jinja/syntax/tree.hpp"

namespace troupe::jinja {

/// A cursor over tokens that reads expressions, with Jinja's precedence.
class ExpressionParser {
 public:
  /// `line` follows the progress, for errors.
  ExpressionParser(std::vector<Token> tokens, int& line);

 protected:
  /// Counts one level of nested brackets or blocks for as long as it lives.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    Nesting(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  /// Whether a name or a symbol is next.
  bool at(std::string_view spelling, std::size_t ahead = 0) const;
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  [[noreturn]] void unexpected(std::string_view wanted);
  Value name();
  /// Whether a comma-separated list has another item; if not, consumes `closer`.
  bool more_items(bool first, std::string_view closer);

  template <class... Operands>
  Expression node(Expression::Type type, Value value, Operands... operands) {
    Expression result{.type = type, .line = line_, .value = std::move(value)};
    (attach(result, std::move(operands)), ...);
    return result;
  }
  static void attach(Expression& parent, Expression operand);

  Expression expression();
  /// An expression that leaves a following `if` alone.
  Expression disjunction();
  /// One `item`, or several with commas as a tuple.
  Expression tuple(Expression (ExpressionParser::*item)());
  Expression primary();
  /// Reads a filter's name and arguments.
  Expression filter(Expression subject);

  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int& line_;

 private:
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concat();
  Expression product();
  Expression exponentiation();
  using Operators = std::initializer_list<std::pair<std::string_view, Operator>>;
  Operator accept_operator(Operators operators);
  Expression binary(Operator apply, Expression left, Expression right);
  Expression chain(Operators operators, Expression (ExpressionParser::*operand)());
  Expression filtered();
  Expression unary();
  Expression postfix(Expression subject);
  Expression subscript(Expression subject);
  Expression test(Expression subject);
  Expression collection(Expression::Type type, std::string_view closer);
  /// Reads arguments, if a bracket opens any, into the operands of `call`.
  Expression with_arguments(Expression call);

  int depth_ = 0;
};

}  // namespace troupe::jinja
