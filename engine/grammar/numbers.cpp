#include "engine/grammar/numbers.hpp"

#include <algorithm>
#include <charconv>

#include "engine/grammar/regex.hpp"

namespace troupe::grammar {
namespace {

/// Decimals of this many digits stay distinct as doubles, so none is rounded onto a bound.
constexpr std::size_t exact_digits = 15;
constexpr std::size_t whole_digits = 19;

struct Decimal {
  explicit Decimal(std::string_view text) : is_negative(text.starts_with('-')) {
    text.remove_prefix(is_negative ? 1 : 0);
    whole = text.substr(0, text.find('.'));
    fraction = text.substr(std::min(whole.size() + 1, text.size()));
  }

  /// The digits as one integer, or 0 if there are too many.
  int digits() const {
    const std::string all = std::string(whole).append(fraction);
    int value = 0;
    std::from_chars(all.data(), all.data() + all.size(), value);
    return value;
  }

  bool is_negative;
  std::string_view whole;
  std::string_view fraction;
};

/// What an automaton remembers of a number so far.
struct Progress {
  bool is_negative = false;
  bool is_in_fraction = false;
  /// Digits on this side of the point.
  std::size_t digits = 0;
  /// An order, a remainder or a count of significant digits.
  int memory = 0;

  auto operator<=>(const Progress&) const = default;
};

/// `step` moves a Progress past a character, and says whether the number may go on.
template <class Step, class Accepts>
Language read_numbers(Budget& budget, Step step, Accepts accepts) {
  return explore(Progress{}, budget, [&](const Progress& progress, auto add) {
    for (const char character : std::string_view("-.0123456789")) {
      Progress next = progress;
      if (step(next, character)) add(character, character, next);
    }
    return accepts(progress);
  });
}

int order_of(char left, char right) {
  return left < right ? -1 : left > right ? 1 : 0;
}

Language within(const NumberRules::Bound& bound, Budget& budget) {
  const Decimal limit(bound.number);
  const auto step = [&](Progress& at, char character) {
    if (character == '-') {
      at.is_negative = true;
    } else if (character == '.') {
      if (at.is_in_fraction) return false;
      at = {at.is_negative, true, 0, at.digits < limit.whole.size() ? -1 : at.memory};
    } else if (!at.is_in_fraction || at.memory == 0) {
      const std::string_view digits = at.is_in_fraction ? limit.fraction : limit.whole;
      if (at.digits < digits.size()) {
        if (at.memory == 0) at.memory = order_of(character, digits[at.digits]);
        ++at.digits;
      } else if (!at.is_in_fraction || character != '0') {
        at.memory = 1;
      }
      if (at.is_in_fraction && at.memory != 0) at.digits = 0;
    }
    return true;
  };
  return read_numbers(budget, step, [&](const Progress& at) {
    int order = at.memory;
    if (!at.is_in_fraction && at.digits < limit.whole.size()) order = -1;
    if (order == 0 && (at.is_in_fraction ? at.digits : 0) < limit.fraction.size()) order = -1;
    if (at.is_negative != limit.is_negative) order = 1;
    if (at.is_negative) order = -order;
    return order == 0 ? !bound.is_exclusive : (order < 0) == bound.is_upper;
  });
}

Language multiples_of(const Decimal& divisor, Budget& budget) {
  const int modulus = divisor.digits();
  const auto step = [&](Progress& at, char character) {
    if (character == '-') return true;
    if (character == '.') {
      at.is_in_fraction = true;
      return !divisor.fraction.empty();
    }
    at.memory = (at.memory * 10 + character - '0') % modulus;
    return !at.is_in_fraction || ++at.digits <= divisor.fraction.size();
  };
  return read_numbers(budget, step, [&](const Progress& at) {
    int remainder = at.memory;
    for (auto i = at.digits; i < divisor.fraction.size(); ++i) remainder = remainder * 10 % modulus;
    return remainder == 0;
  });
}

/// Decimals with no exponent and no negative zero, long enough to reach the bounds.
Language decimals(const NumberRules& rules, bool allows_fraction, Budget& budget) {
  std::size_t most_whole = whole_digits;
  std::size_t most_zeros = exact_digits;
  for (const NumberRules::Bound& bound : rules.bounds) {
    const Decimal limit(bound.number);
    most_whole = std::max(most_whole, limit.whole.size() + 1);
    most_zeros = std::max(most_zeros, limit.fraction.size() + 1);
  }
  const auto step = [&](Progress& at, char character) {
    if (character == '-') {
      const bool is_first = at == Progress{};
      at.is_negative = true;
      return is_first;
    }
    if (character == '.') {
      if (!allows_fraction || at.is_in_fraction || at.digits == 0) return false;
      at = {at.is_negative, true, 0, at.memory};
      return true;
    }
    if (!at.is_in_fraction && at.digits > 0 && at.memory == 0) return false;
    if (at.memory > 0 || character != '0') ++at.memory;
    at.digits = at.memory > 0 ? 1 : at.digits + 1;
    const auto significant = static_cast<std::size_t>(at.memory);
    return at.digits <= most_zeros &&
           significant <= (at.is_in_fraction ? exact_digits : most_whole);
  };
  return read_numbers(budget, step, [](const Progress& at) {
    return at.digits > 0 && !(at.is_negative && at.memory == 0);
  });
}

}  // namespace

bool is_usable_divisor(std::string_view number) {
  const Decimal divisor(number);
  return !divisor.is_negative && divisor.digits() > 0 && divisor.digits() <= max_divisor;
}

Language number_filter(const NumberRules& rules, Budget& budget) {
  Language language = Language::everything();
  for (const auto& bound : rules.bounds)
    language = intersect(language, within(bound, budget), budget);
  for (const std::string& divisor : rules.divisors)
    language =
        intersect(language, minimize(multiples_of(Decimal(divisor), budget), budget), budget);
  return language;
}

Language number_language(const NumberRules& rules, bool allows_fraction, Budget& budget) {
  if (allows_fraction && rules == NumberRules{})
    return matching(R"(^-?(0|[1-9]\d{0,18})(\.\d{1,20})?([eE][-+]?\d{1,2})?$)", budget);
  return intersect(decimals(rules, allows_fraction, budget), number_filter(rules, budget), budget);
}

}  // namespace troupe::grammar
