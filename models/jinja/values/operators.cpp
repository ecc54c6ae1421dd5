#include "models/jinja/values/operators.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/error.hpp"
#include "models/jinja/values/characters.hpp"
#include "models/jinja/values/format.hpp"
#include "models/jinja/values/print.hpp"

namespace troupe::jinja {
namespace {

using Integer = std::int64_t;

[[noreturn]] void unsupported(std::string_view verb, const Value& left, const Value& right) {
  left.expect_defined();
  right.expect_defined();
  fail("cannot {} {} and {}", verb, left.type_name(), right.type_name());
}

[[noreturn]] void overflow() {
  fail("an integer does not fit in 64 bits");
}

bool both(Kind kind, const Value& left, const Value& right) {
  return left.is(kind) && right.is(kind);
}

bool alike_lists(const Value& left, const Value& right) {
  return both(Kind::list, left, right) && left.type_name() == right.type_name() &&
         !left.is(Flavor::generator);
}

// Whether arithmetic is on integers. It fails unless both sides are numbers.
bool on_integers(std::string_view verb, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) unsupported(verb, left, right);
  return left.is_integral() && right.is_integral();
}

bool divides_integers(const Value& left, const Value& right) {
  const bool integers = on_integers("divide", left, right);
  if (!truthy(right)) fail("division by zero");
  return integers;
}

Value repeat(const Value& sequence, Integer times) {
  const std::size_t count = truthy(sequence) ? std::max<Integer>(times, 0) : 0;
  const auto repeated = [count](auto result, const auto& part) {
    expect_room(count, part.size() * sizeof(part[0]));
    result.reserve(count * part.size());
    spend(count);
    for (std::size_t i = 0; i < count; ++i) result.insert(result.end(), part.begin(), part.end());
    return result;
  };
  if (sequence.is(Kind::string)) return repeated(Text(), sequence.text());
  return {repeated(Items(), sequence.list().items), sequence.list().flavor};
}

}  // namespace

bool truthy(const Value& value) {
  switch (value.kind()) {
    case Kind::undefined:
    case Kind::none: return false;
    case Kind::string: return !value.text().empty();
    case Kind::list: return value.is(Flavor::generator) || !value.list().items.empty();
    case Kind::dict: return !value.dict().entries().empty();
    case Kind::native: return true;
    default: return value.real() != 0;
  }
}

bool equal(const Value& left, const Value& right) {
  if (both(Kind::string, left, right)) {
    const std::string_view a = left.text(), b = right.text();
    if (a.size() == b.size()) spend_on_bytes(a.size() / 8);
    return a == b;
  }
  if (left.is_number() && right.is_number()) return std::is_eq(compare(left, right));
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::undefined) || left.object() == right.object()) return true;
  if (alike_lists(left, right)) {
    const Items &a = left.list().items, &b = right.list().items;
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Value& x, const Value& y) {
      spend(1);
      return equal(x, y);
    });
  }
  if (!left.is(Kind::dict) || length(left) != length(right)) return false;
  for (const auto& [key, value] : left.dict().entries()) {
    spend(1);
    const Value* other = right.dict().find(key);
    if (!other || !equal(value, *other)) return false;
  }
  return true;
}

std::partial_ordering compare(const Value& left, const Value& right) {
  spend(1);
  if (both(Kind::string, left, right)) {
    spend_on_bytes(std::min(left.text().size(), right.text().size()));
    return left.text() <=> right.text();
  }
  if (alike_lists(left, right)) {
    const Items &a = left.list().items, &b = right.list().items;
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
      spend(1);
      if (!equal(a[i], b[i])) return compare(a[i], b[i]);
    }
    return a.size() <=> b.size();
  }
  if (on_integers("compare", left, right)) return left.integer() <=> right.integer();
  return left.real() <=> right.real();
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::dict)) return container.dict().find(item) != nullptr;
  if (container.is(Kind::string)) return find_first(container.text(), item.text()) != Text::npos;
  const Iteration candidates(container);
  return std::any_of(candidates.begin(), candidates.end(), [&](const Value& candidate) {
    spend(1);
    return equal(candidate, item);
  });
}

std::size_t length(const Value& value) {
  if (value.is(Kind::undefined)) return 0;
  if (value.is(Kind::string)) return value.characters_before(value.text().size());
  if (value.is(Kind::dict)) return value.dict().entries().size();
  if (!value.is(Kind::list) || value.is(Flavor::generator)) value.mismatch("a value with a length");
  return value.list().items.size();
}

bool is_indexable(const Value& value) {
  return value.is(Kind::string) ||
         (value.is(Kind::list) && !value.is(Flavor::view) && !value.is(Flavor::generator));
}

bool is_iterable(const Value& value) {
  return value.is(Kind::undefined) || value.is(Kind::string) || value.is(Kind::list) ||
         value.is(Kind::dict);
}

Iteration::Iteration(const Value& iterable) : owner_(iterable) {
  if (!is_iterable(iterable)) iterable.mismatch("a value to iterate over");
  if (!iterable.is(Kind::list)) {
    Items made;
    made.reserve(length(iterable));
    if (iterable.is(Kind::dict)) {
      for (const auto& entry : iterable.dict().entries()) made.push_back(entry.first);
    } else if (iterable.is(Kind::string)) {
      for (std::string_view rest = iterable.text(); !rest.empty();) {
        const char* start = rest.data();
        pop_front(rest);
        made.push_back(iterable.share({start, rest.data()}));
      }
    }
    owner_ = std::move(made);
  }
  const List& list = owner_.list();
  items_ = std::span(list.items).subspan(list.consumed);
  if (list.flavor == Flavor::generator) list.consumed = list.items.size();
}

Value add(const Value& left, const Value& right) {
  if (both(Kind::string, left, right)) {
    if (!left.is_markup() && !right.is_markup()) return left.followed_by(right.text());
    return escape_html(left).followed_by(escape_html(right).text()).as_markup();
  }
  if (alike_lists(left, right)) {
    Items items = left.list().items;
    items.insert(items.end(), right.list().items.begin(), right.list().items.end());
    return {std::move(items), left.list().flavor};
  }
  if (!on_integers("add", left, right)) return left.real() + right.real();
  Integer sum = 0;
  if (__builtin_add_overflow(left.integer(), right.integer(), &sum)) overflow();
  return sum;
}

Value subtract(const Value& left, const Value& right) {
  if (!on_integers("subtract", left, right)) return left.real() - right.real();
  Integer difference = 0;
  if (__builtin_sub_overflow(left.integer(), right.integer(), &difference)) overflow();
  return difference;
}

Value multiply(const Value& left, const Value& right) {
  if (is_indexable(left) && right.is_integral()) return repeat(left, right.integer());
  if (is_indexable(right) && left.is_integral()) return repeat(right, left.integer());
  if (!on_integers("multiply", left, right)) return left.real() * right.real();
  Integer product = 0;
  if (__builtin_mul_overflow(left.integer(), right.integer(), &product)) overflow();
  return product;
}

Value divide(const Value& left, const Value& right) {
  divides_integers(left, right);
  return left.real() / right.real();
}

Value floor_divide(const Value& left, const Value& right) {
  if (!divides_integers(left, right)) {
    return std::round((left.real() - modulo(left, right).real()) / right.real());
  }
  const Integer a = left.integer(), b = right.integer();
  if (b == -1) return subtract(0, left);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

Value modulo(const Value& left, const Value& right) {
  if (left.is(Kind::string)) return format_percent(left.text(), right);
  const auto with_sign_of = [](auto divisor, auto rest) {
    return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
  };
  if (!divides_integers(left, right)) {
    return with_sign_of(right.real(), std::fmod(left.real(), right.real()));
  }
  const Integer divisor = right.integer();
  return divisor == -1 ? 0 : with_sign_of(divisor, left.integer() % divisor);
}

Value power(const Value& left, const Value& right) {
  if (!on_integers("take the power of", left, right) || right.integer() < 0) {
    return std::pow(left.real(), right.real());
  }
  Value result = 1, square = left;
  for (Integer exponent = right.integer(); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = multiply(result, square);
    if (exponent > 1) square = multiply(square, square);
  }
  return result;
}

Integer truncated(const Value& number) {
  if (number.is_integral()) return number.integer();
  if (!(std::abs(number.real()) < 0x1p63)) overflow();
  return static_cast<Integer>(number.real());
}

}  // namespace troupe::jinja
