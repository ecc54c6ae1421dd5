#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels/error.hpp"
#include "models/jinja/builtins/access.hpp"
#include "models/jinja/builtins/builtins.hpp"
#include "models/jinja/values/characters.hpp"
#include "models/jinja/values/format.hpp"
#include "models/jinja/values/numbers.hpp"
#include "models/jinja/values/operators.hpp"
#include "models/jinja/values/print.hpp"

namespace troupe::jinja {
namespace {

Value fallback(const Value& value, Arguments& arguments) {
  const auto [other, if_false] = arguments.bind({{"default_value", ""}, {"boolean", false}});
  return value.is(Kind::undefined) || (truthy(if_false) && !truthy(value)) ? other : value;
}

Value attr(const Value& value, Arguments& arguments) {
  const Value name = arguments.bind({{"name"}})[0];
  return own_attribute(value, name).value_or(Value::undefined(name));
}

Text indentation(const Value& width) {
  return width.is(Kind::string) ? Text(width.text()) : padding(" ", width.integer());
}

Value tojson(const Value& value, Arguments& arguments) {
  const Value none = Value::none();
  const auto [ascii, indent, separators, sort_keys] = arguments.bind(
      {{"ensure_ascii", false}, {"indent", none}, {"separators", none}, {"sort_keys", false}});
  JsonStyle style{.ensure_ascii = truthy(ascii), .sort_keys = truthy(sort_keys)};
  if (!indent.is(Kind::none)) {
    style.indent = indentation(indent);
    style.item_separator = ",";
  }
  if (!separators.is(Kind::none)) {
    style.item_separator = get_item(separators, 0).text();
    style.key_separator = get_item(separators, 1).text();
  }
  return to_json(value, style);
}

Value safe(const Value& value) {
  return to_string(value).as_markup();
}

Value force_escape(const Value& value) {
  return escape_html(value.as_markup(false));
}

template <Text (*Convert)(std::string_view)>
Value recased(const Value& value) {
  return Value(Convert(to_string(value).text())).as_markup(value.is_markup());
}

// Unlike str.title(), the filter starts a word only after white space, a hyphen or a bracket.
Text title_words(std::string_view text) {
  return capitalize_words(text, [](char32_t c) {
    return !is_space(c) && std::u32string_view(U"-({[<").find(c) == Text::npos;
  });
}

Value trim(const Value& value, Arguments& arguments) {
  return call_string_method("strip", value, std::move(arguments));
}

Value center(const Value& value, Arguments& arguments) {
  return call_string_method("center", value, {{arguments.bind({{"width", 80}})[0]}});
}

Value replace(const Value& value, Arguments& arguments) {
  const auto [old, fresh, count] = arguments.bind({{"old"}, {"new"}, {"count", Value::none()}});
  return call_string_method(
      "replace", value, {{to_string(old), to_string(fresh), count.is(Kind::none) ? -1 : count}});
}

Value format(const Value& pattern, Arguments& arguments) {
  const Value values = arguments.named.empty() ? Value(arguments.positional, Flavor::tuple)
                                               : Value(arguments.keywords());
  return format_percent(to_string(pattern).text(), values);
}

Value indent(const Value& value, Arguments& arguments) {
  const auto [width, first, blank] =
      arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Text prefix = indentation(width);
  const Iteration lines(call_string_method("splitlines", value.followed_by("\n")));
  Text result = truthy(first) ? prefix : Text();
  for (const Value& line : lines) {
    if (&line != lines.items().data()) {
      result += '\n';
      if (truthy(blank) || truthy(line)) result += prefix;
    }
    result += line.text();
  }
  return result;
}

Value truncate(const Value& value, Arguments& arguments) {
  const auto [size, kill_words, end, leeway] =
      arguments.bind({{"length", 255}, {"killwords", false}, {"end", "..."}, {"leeway", 5}});
  const Value kept = subtract(size, length(end));
  if (kept.integer() < 0) fail("truncate's length is shorter than its end");
  if (std::is_lteq(compare(length(value), add(size, leeway)))) return value;
  Value head = get_slice(value, 0, kept, 1);
  if (!truthy(kill_words)) head = get_item(call_string_method("rsplit", head, {{" ", 1}}), 0);
  return add(head, end);
}

std::size_t wordcount(const Value& value) {
  const auto in_word = [](char32_t c) { return c == '_' || is_alphanumeric(c); };
  const Value string = to_string(value);
  std::size_t words = 0;
  for (std::string_view rest = string.text(); !rest.empty();) {
    pop_front_while(rest, std::not_fn(in_word));
    if (!pop_front_while(rest, in_word).empty()) ++words;
  }
  return words;
}

std::optional<Value> as_number(const Value& value) {
  value.expect_defined();
  if (value.is(Kind::string)) return parse_real(value.text());
  return value.is_number() ? std::optional(value) : std::nullopt;
}

Value to_integer(const Value& value, Arguments& arguments) {
  const auto [otherwise, base] = arguments.bind({{"default", 0}, {"base", 10}});
  if (value.is(Kind::string)) {
    if (const auto parsed = parse_integer(value.text(), base.integer())) return *parsed;
  }
  const std::optional<Value> number = as_number(value);
  return number && std::isfinite(number->real()) ? truncated(*number) : otherwise;
}

Value to_real(const Value& value, Arguments& arguments) {
  const Value otherwise = arguments.bind({{"default", 0.0}})[0];
  const std::optional<Value> number = as_number(value);
  return number ? number->real() : otherwise;
}

Value absolute(const Value& number) {
  return multiply(number, std::signbit(number.real()) ? -1 : 1);
}

Value round(const Value& number, Arguments& arguments) {
  const auto [precision, method] = arguments.bind({{"precision", 0}, {"method", "common"}});
  const int digits = static_cast<int>(std::clamp<std::int64_t>(precision.integer(), -300, 300));
  const double scale = std::pow(10.0, digits), scaled = number.real() * scale;
  if (method.text() == "ceil") return (std::ceil(scaled) + 0.0) / scale;
  if (method.text() == "floor") return std::floor(scaled) / scale;
  if (method.text() != "common") fail("round's method must be common, ceil or floor");
  if (digits < 0) {
    const Value rounded = std::nearbyint(scaled) * std::pow(10.0, -digits);
    return number.is_integral() ? truncated(rounded) : rounded;
  }
  if (number.is_integral()) return number.integer();
  // Python rounds the exact decimal expansion, which scaling would disturb.
  return parse_real(fmt::format("{:.{}f}", number.real(), digits)).value_or(number);
}

constexpr NamedBuiltin filters[] = {
    {"default", fallback},
    {"d", fallback},
    {"attr", attr},
    {"tojson", tojson},
    {"string", unary<to_string>},
    {"safe", unary<safe>},
    {"escape", unary<escape_html>},
    {"e", unary<escape_html>},
    {"forceescape", unary<force_escape>},
    {"upper", unary<recased<upper>>},
    {"lower", unary<recased<lower>>},
    {"capitalize", unary<recased<capitalized>>},
    {"title", unary<recased<title_words>>},
    {"trim", trim},
    {"center", center},
    {"replace", replace},
    {"format", format},
    {"indent", indent},
    {"truncate", truncate},
    {"wordcount", unary<wordcount>},
    {"int", to_integer},
    {"float", to_real},
    {"abs", unary<absolute>},
    {"round", round},
};

}  // namespace

Builtins scalar_filters() {
  return filters;
}

}  // namespace troupe::jinja
