#pragma once

#include <string>

#include "engine/grammar/language.hpp"

namespace troupe::grammar {

/// Numbers here are decimal texts with no exponent and no spare zeros.
struct NumberRules {
  struct Bound {
    std::string number;
    bool is_upper;
    bool is_exclusive;

    auto operator<=>(const Bound&) const = default;
  };

  std::vector<Bound> bounds;
  std::vector<std::string> divisors;

  auto operator<=>(const NumberRules&) const = default;
};

/// Without its point, a divisor is at most this. Each remainder takes states.
constexpr int max_divisor = 10'000;

bool is_usable_divisor(std::string_view number);

/// Among decimal texts, tells those that keep the rules from those that do not.
Language number_filter(const NumberRules& rules, Budget& budget);

/// The JSON numbers that a model may write under the rules.
Language number_language(const NumberRules& rules, bool allows_fraction, Budget& budget);

}  // namespace troupe::grammar
