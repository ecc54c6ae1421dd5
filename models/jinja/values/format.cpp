#include "models/jinja/values/format.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/error.hpp"
#include "models/jinja/values/arguments.hpp"
#include "models/jinja/values/characters.hpp"
#include "models/jinja/values/operators.hpp"
#include "models/jinja/values/print.hpp"

namespace troupe::jinja {
namespace {

constexpr int max_precision = 100;

/// How to print one value. Both of Python's format languages come down to this.
struct Spec {
  std::string_view fill = " ";
  char align = 0;
  char sign = 0;
  char grouping = 0;
  char type = 0;
  int width = 0;
  int precision = -1;
};

// Removes and returns the first character if it is one of `options`; else returns 0.
char accept(std::string_view& text, std::string_view options) {
  if (text.empty() || options.find(text.front()) == options.npos) return 0;
  const char first = text.front();
  text.remove_prefix(1);
  return first;
}

int accept_number(std::string_view& text) {
  int number = 0;
  while (const char digit = accept(text, "0123456789")) {
    if (number >= 100'000'000) fail("a number in a format is too large");
    number = number * 10 + (digit - '0');
  }
  return number;
}

std::string unsigned_digits(const Value& number, const Spec& spec) {
  if (spec.precision > max_precision) fail("a precision is above the limit of {}", max_precision);
  const std::string_view type(&spec.type, 1);
  if (type.find_first_of("dxXob") == 0 || (spec.type == 0 && number.is_integral())) {
    const auto bits = static_cast<std::uint64_t>(number.integer());
    const std::string pattern = fmt::format("{{:{}}}", spec.type ? spec.type : 'd');
    return fmt::format(fmt::runtime(pattern), number.integer() < 0 ? -bits : bits);
  }
  const double size = std::abs(number.real());
  const int precision = spec.precision < 0 ? 6 : spec.precision;
  if (spec.type == 0 && spec.precision < 0) return std::string(repr(size));
  if (spec.type == '%') return fmt::format("{:.{}f}%", size * 100, precision);
  if (spec.type != 0 && type.find_first_of("eEfFgG") != 0) {
    fail("the format type '{}' does not suit a number", spec.type);
  }
  const std::string pattern = fmt::format("{{:.{}{}}}", precision, spec.type ? spec.type : 'g');
  return fmt::format(fmt::runtime(pattern), size);
}

void append_formatted(Text& out, const Value& value, Spec spec) {
  Text sign;
  Value body;
  if (spec.type == 's' || (spec.type == 0 && !value.is(Kind::integer) && !value.is(Kind::real))) {
    body = to_string(value);
    if (spec.precision >= 0 && std::size_t(spec.precision) < length(body)) {
      body = body.share(body.text().substr(0, body.offset_of(spec.precision)));
    }
    if (!spec.align) spec.align = '<';
  } else {
    std::string digits = unsigned_digits(value, spec);
    if (spec.grouping) {
      const std::size_t whole = std::min(digits.find_first_not_of("0123456789"), digits.size());
      for (std::size_t at = whole; at > 3; at -= 3) digits.insert(at - 3, 1, spec.grouping);
    }
    body = std::string_view(digits);
    if (std::signbit(value.real())) {
      sign = "-";
    } else if (spec.sign == '+' || spec.sign == ' ') {
      sign = spec.sign;
    }
  }
  const std::int64_t spare = spec.width - static_cast<std::int64_t>(sign.size() + length(body));
  const std::int64_t before = spec.align == '<' ? 0 : spec.align == '^' ? spare / 2 : spare;
  out += spec.align == '=' ? sign + padding(spec.fill, before) : padding(spec.fill, before) + sign;
  out.append(body.text()).append(padding(spec.fill, spare - before));
}

Spec parse_brace_spec(std::string_view text) {
  Spec spec;
  const std::string_view whole = text;
  std::string_view rest = text;
  if (!rest.empty()) pop_front(rest);
  const std::string_view first = text.substr(0, text.size() - rest.size());
  if ((spec.align = accept(rest, "<>^="))) {
    spec.fill = first;
    text = rest;
  } else {
    spec.align = accept(text, "<>^=");
  }
  spec.sign = accept(text, "+- ");
  if (accept(text, "0") && spec.fill == " ") {
    spec.fill = "0";
    if (!spec.align) spec.align = '=';
  }
  spec.width = accept_number(text);
  spec.grouping = accept(text, ",_");
  if (accept(text, ".")) spec.precision = accept_number(text);
  spec.type = accept(text, "sdxXobeEfFgG%");
  if (!text.empty()) fail("the format '{:.100}' is not supported", whole);
  return spec;
}

Spec parse_percent_spec(std::string_view& text) {
  Spec spec{.align = '>'};
  bool zeros = false;
  while (const char flag = accept(text, "-+ 0")) {
    if (flag == '-') {
      spec.align = '<';
    } else if (flag == '0') {
      zeros = true;
    } else {
      spec.sign = flag;
    }
  }
  spec.width = accept_number(text);
  if (accept(text, ".")) spec.precision = accept_number(text);
  spec.type = accept(text, "srdixXoeEfFgG");
  if (!spec.type) fail("the % format at '{:.10}' is not supported", text);
  if (zeros && spec.align != '<' && spec.type != 's' && spec.type != 'r') {
    spec.fill = "0";
    spec.align = '=';
  }
  return spec;
}

// Removes the text up to the first of `marks`, or all of it, and returns it.
std::string_view take_until(std::string_view& text, std::string_view marks) {
  const std::string_view head = text.substr(0, text.find_first_of(marks));
  spend_on_bytes(head.size());
  text.remove_prefix(head.size());
  return head;
}

const Value& argument_at(std::span<const Value> values, std::size_t index) {
  if (index >= values.size()) fail("a format has more fields than arguments");
  return values[index];
}

const Value& argument_named(const Dict& values, std::string_view name) {
  const Value* value = values.find(name);
  if (!value) fail("a format has no argument '{:.100}'", name);
  return *value;
}

}  // namespace

Text format_percent(std::string_view pattern, const Value& values) {
  const std::span<const Value> items =
      values.is(Flavor::tuple) ? std::span(values.list().items) : std::span(&values, 1);
  std::size_t used = 0;
  Text out;
  while (out += take_until(pattern, "%"), accept(pattern, "%")) {
    if (accept(pattern, "%")) {
      out += '%';
      continue;
    }
    Value value = accept(pattern, "(") ? argument_named(values.dict(), take_until(pattern, ")"))
                                       : argument_at(items, used++);
    accept(pattern, ")");
    Spec spec = parse_percent_spec(pattern);
    if (spec.type == 'r') {
      value = repr(value);
      spec.type = 's';
    } else if (spec.type == 'd' || spec.type == 'i') {
      value = truncated(value);
      spec.type = 'd';
    }
    append_formatted(out, value, spec);
  }
  if (used < items.size() && !values.is(Kind::dict))
    fail("a format has fewer fields than arguments");
  return out;
}

Text format_braces(std::string_view pattern, const Arguments& arguments) {
  const Dict keywords = arguments.keywords();
  std::size_t used = 0;
  Text out;
  while (out += take_until(pattern, "{}"), !pattern.empty()) {
    const char brace = accept(pattern, "{}");
    if (accept(pattern, {&brace, 1})) {
      out += brace;
      continue;
    }
    std::string_view field = take_until(pattern, "}");
    if (brace == '}' || !accept(pattern, "}")) fail("a format has an unmatched brace");
    const std::string_view name = take_until(field, "!:");
    std::string_view after_index = name;
    const std::size_t index = name.empty() ? used++ : accept_number(after_index);
    Value value = after_index.empty() ? argument_at(arguments.positional, index)
                                      : argument_named(keywords, name);
    if (accept(field, "!")) value = accept(field, "rs") == 'r' ? repr(value) : to_string(value);
    accept(field, ":");
    append_formatted(out, value, parse_brace_spec(field));
  }
  return out;
}

Text padding(std::string_view fill, std::int64_t count) {
  return count > 0 ? Text(multiply(fill, count).text()) : Text();
}

}  // namespace troupe::jinja
