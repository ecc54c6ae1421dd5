#pragma once

#include <vector>

#include "models/jinja/builtins/builtins.hpp"

namespace troupe::jinja {

using Operator = Value (*)(const Value& left, const Value& right);

/// The variable through which the filters of a `filter` or `set` block read the block's text.
inline constexpr std::string_view block_variable = "(block)";

struct Expression {
  /// The comments list the operands.
  enum class Type {
    constant,
    variable,
    list,
    tuple,
    dict,         // key, value, key, value...
    attribute,    // subject
    item,         // subject, key
    slice,        // subject, start, stop, step
    call,         // function, arguments...
    filter,       // subject, arguments...
    test,         // subject, arguments...
    keyword,      // value; this and the next two are arguments only
    spread,       // list
    spread_dict,  // dict
    binary,       // left, right
    comparison,   // first, then for each link of the chain a `binary` with only its right operand
    negation,     // operand
    conjunction,  // left, right
    disjunction,  // left, right
    concat,       // parts...
    conditional,  // condition, value, alternative
  };

  Type type = Type::constant;
  int line = 0;
  /// The longest path to a leaf, which the parser limits.
  int height = 0;
  /// A constant, or the name of a variable, attribute, filter, test or keyword.
  Value value;
  std::vector<Expression> operands;
  Operator apply = nullptr;
  /// Null for a filter or test that does not exist.
  Builtin builtin = nullptr;
};

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  /// The comments list the expressions.
  enum class Type {
    print,    // value
    branch,   // a condition for each body; one more body is `else`
    loop,     // target, iterable and perhaps a condition; the second body is `else`
    assign,   // target, value
    capture,  // target, filters
    filter,   // filters
    scope,    // target, value, target, value...
    macro,    // parameters, as variables or, with a default, keywords
    call,     // the call; the body is one `macro`, named caller
    break_loop,
    continue_loop,
  };

  Type type = Type::print;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<Body> bodies;
  /// Of a macro.
  Value name;
  /// A macro accepts these special arguments only if its body mentions them.
  bool uses_varargs = false, uses_kwargs = false, uses_caller = false;
  bool recursive = false;
};

}  // namespace troupe::jinja
