#include "models/jinja/syntax/expression_parser.hpp"

#include <algorithm>

#include "kernels/error.hpp"
#include "models/jinja/values/operators.hpp"

namespace troupe::jinja {
namespace {

using Type = Expression::Type;

constexpr int max_nesting = 100;
constexpr int max_height = 500;

}  // namespace

ExpressionParser::ExpressionParser(std::vector<Token> tokens, int& line)
    : tokens_(std::move(tokens)), line_(line) {}

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : depth_(parser.depth_) {
  if (++depth_ > max_nesting) fail("nesting is deeper than the limit of {}", max_nesting);
}

const Token& ExpressionParser::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  line_ = token.line;
  ++position_;
  return token;
}

bool ExpressionParser::at(std::string_view spelling, std::size_t ahead) const {
  return peek(ahead).type != Token::Type::text && peek(ahead).spelling == spelling;
}

bool ExpressionParser::accept(std::string_view spelling) {
  if (!at(spelling)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!accept(spelling)) unexpected(fmt::format("'{}'", spelling));
}

void ExpressionParser::unexpected(std::string_view wanted) {
  const Token& token = next();
  const std::string_view quote = token.type == Token::Type::end ? "" : "'";
  fail("expected {}, not {}{:.40}{}", wanted, quote, token.spelling, quote);
}

Value ExpressionParser::name() {
  if (peek().type != Token::Type::name) unexpected("a name");
  return next().spelling;
}

bool ExpressionParser::more_items(bool first, std::string_view closer) {
  if (!first && !at(closer) && !accept(",")) unexpected(fmt::format("',' or '{}'", closer));
  return !accept(closer);
}

void ExpressionParser::attach(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > max_height) {
    fail("an expression chains more than the limit of {} operations", max_height);
  }
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::tuple(Expression (ExpressionParser::*item)()) {
  Expression first = (this->*item)();
  if (!at(",")) return first;
  Expression result = node(Type::tuple, {}, std::move(first));
  while (accept(",") && !at("}}") && !at("%}") && !at(")") && !at("in")) {
    attach(result, (this->*item)());
  }
  return result;
}

Expression ExpressionParser::expression() {
  const Nesting nesting(*this);
  Expression value = disjunction();
  while (accept("if")) {
    Expression condition = disjunction();
    Expression alternative = accept("else") ? expression() : node(Type::constant, {});
    value =
        node(Type::conditional, {}, std::move(condition), std::move(value), std::move(alternative));
  }
  return value;
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (accept("or")) left = node(Type::disjunction, {}, std::move(left), conjunction());
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (accept("and")) left = node(Type::conjunction, {}, std::move(left), negation());
  return left;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nesting nesting(*this);
  return node(Type::negation, {}, negation());
}

Operator ExpressionParser::accept_operator(Operators operators) {
  for (const auto& [spelling, apply] : operators) {
    if (accept(spelling)) return apply;
  }
  return nullptr;
}

Expression ExpressionParser::comparison() {
  Expression result = node(Type::comparison, {}, sum());
  while (true) {
    Operator apply = accept_operator({{"==", relation<Relation::equal>},
                                      {"!=", relation<Relation::unequal>},
                                      {"<", relation<Relation::less>},
                                      {"<=", relation<Relation::at_most>},
                                      {">", relation<Relation::greater>},
                                      {">=", relation<Relation::at_least>},
                                      {"in", relation<Relation::in>}});
    if (!apply && at("in", 1) && accept("not")) {
      next();
      apply = relation<Relation::not_in>;
    }
    if (!apply) break;
    attach(result, node(Type::binary, {}, sum()));
    result.operands.back().apply = apply;
  }
  if (result.operands.size() == 1) return std::move(result.operands.front());
  return result;
}

Expression ExpressionParser::binary(Operator apply, Expression left, Expression right) {
  Expression result = node(Type::binary, {}, std::move(left), std::move(right));
  result.apply = apply;
  return result;
}

Expression ExpressionParser::chain(Operators operators, Expression (ExpressionParser::*operand)()) {
  Expression left = (this->*operand)();
  while (const Operator apply = accept_operator(operators)) {
    left = binary(apply, std::move(left), (this->*operand)());
  }
  return left;
}

Expression ExpressionParser::sum() {
  return chain({{"+", add}, {"-", subtract}}, &ExpressionParser::concat);
}

Expression ExpressionParser::concat() {
  Expression first = product();
  if (!at("~")) return first;
  Expression result = node(Type::concat, {}, std::move(first));
  while (accept("~")) attach(result, product());
  return result;
}

Expression ExpressionParser::product() {
  return chain({{"*", multiply}, {"/", divide}, {"//", floor_divide}, {"%", modulo}},
               &ExpressionParser::exponentiation);
}

Expression ExpressionParser::exponentiation() {
  return chain({{"**", power}}, &ExpressionParser::filtered);
}

Expression ExpressionParser::filtered() {
  Expression subject = unary();
  while (true) {
    if (accept("|")) {
      subject = filter(std::move(subject));
    } else if (accept("is")) {
      subject = test(std::move(subject));
    } else if (at("(")) {
      subject = with_arguments(node(Type::call, {}, std::move(subject)));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::unary() {
  if (!at("-") && !at("+")) return postfix(primary());
  const Nesting nesting(*this);
  const Operator scale = [](const Value& sign, const Value& number) {
    if (!number.is_number()) number.mismatch("a number");
    return multiply(sign, number);
  };
  Expression sign = node(Type::constant, next().spelling == "-" ? -1 : 1);
  return binary(scale, std::move(sign), unary());
}

Expression ExpressionParser::primary() {
  if (peek().type == Token::Type::constant) {
    const Value& first = next().value;
    if (!first.is(Kind::string)) return node(Type::constant, first);
    Text text(first.text());
    while (peek().type == Token::Type::constant && peek().value.is(Kind::string)) {
      text += next().value.text();
    }
    return node(Type::constant, std::move(text));
  }
  if (accept("true") || accept("True")) return node(Type::constant, true);
  if (accept("false") || accept("False")) return node(Type::constant, false);
  if (accept("none") || accept("None")) return node(Type::constant, Value::none());
  if (peek().type == Token::Type::name) return node(Type::variable, name());
  if (accept("[")) return collection(Type::list, "]");
  if (accept("{")) return collection(Type::dict, "}");
  if (!accept("(")) unexpected("an expression");
  Expression inner = at(")") ? node(Type::tuple, {}) : tuple(&ExpressionParser::expression);
  expect(")");
  return inner;
}

Expression ExpressionParser::collection(Type type, std::string_view closer) {
  Expression result = node(type, {});
  while (more_items(result.operands.empty(), closer)) {
    attach(result, expression());
    if (type != Type::dict) continue;
    expect(":");
    attach(result, expression());
  }
  return result;
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (accept(".")) {
      subject = peek().value.is(Kind::integer)
                    ? node(Type::item, {}, std::move(subject), node(Type::constant, next().value))
                    : node(Type::attribute, name(), std::move(subject));
    } else if (accept("[")) {
      subject = subscript(std::move(subject));
      expect("]");
    } else if (at("(")) {
      subject = with_arguments(node(Type::call, {}, std::move(subject)));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::subscript(Expression subject) {
  const auto bound = [this] {
    return at(":") || at("]") ? node(Type::constant, Value::none()) : expression();
  };
  Expression start = at(":") ? bound() : tuple(&ExpressionParser::expression);
  if (!accept(":")) return node(Type::item, {}, std::move(subject), std::move(start));
  Expression stop = bound();
  if (!at("]")) expect(":");
  return node(Type::slice, {}, std::move(subject), std::move(start), std::move(stop), bound());
}

Expression ExpressionParser::with_arguments(Expression call) {
  if (!accept("(")) return call;
  while (more_items(call.operands.size() == 1, ")")) {
    if (accept("*")) {
      attach(call, node(Type::spread, {}, expression()));
    } else if (accept("**")) {
      attach(call, node(Type::spread_dict, {}, expression()));
    } else if (at("=", 1)) {
      const Value keyword = name();
      expect("=");
      attach(call, node(Type::keyword, keyword, expression()));
    } else {
      attach(call, expression());
    }
  }
  return call;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = node(Type::filter, name(), std::move(subject));
  result.builtin = find_filter(result.value.text());
  return with_arguments(std::move(result));
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = accept("not");
  Expression result = node(Type::test, name(), std::move(subject));
  result.builtin = find_test(result.value.text());
  const bool word = peek().type == Token::Type::name && !at("else") && !at("or") && !at("and");
  if (word || peek().type == Token::Type::constant || at("[") || at("{")) {
    attach(result, postfix(primary()));
  } else {
    result = with_arguments(std::move(result));
  }
  if (negated) return node(Type::negation, {}, std::move(result));
  return result;
}

}  // namespace troupe::jinja
