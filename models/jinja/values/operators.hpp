#pragma once

#include <compare>
#include <span>

#include "models/jinja/values/value.hpp"

// Python's operators and protocols, as Jinja applies them.
namespace troupe::jinja {

bool truthy(const Value& value);
bool equal(const Value& left, const Value& right);
std::partial_ordering compare(const Value& left, const Value& right);
bool contains(const Value& container, const Value& item);
std::size_t length(const Value& value);

enum class Relation { equal, unequal, less, at_most, greater, at_least, in, not_in };

/// A comparison operator.
template <Relation Wanted>
Value relation(const Value& left, const Value& right) {
  switch (Wanted) {
    case Relation::equal: return equal(left, right);
    case Relation::unequal: return !equal(left, right);
    case Relation::less: return std::is_lt(compare(left, right));
    case Relation::at_most: return std::is_lteq(compare(left, right));
    case Relation::greater: return std::is_gt(compare(left, right));
    case Relation::at_least: return std::is_gteq(compare(left, right));
    default: return contains(right, left) == (Wanted == Relation::in);
  }
}

/// Whether a value is a string or one of the sequences that take an index.
bool is_indexable(const Value& value);
bool is_iterable(const Value& value);

/// What a loop over a value visits.
class Iteration {
 public:
  explicit Iteration(const Value& iterable);

  std::span<const Value> items() const { return items_; }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  Items copy() const { return {begin(), end()}; }

 private:
  Value owner_;
  std::span<const Value> items_;
};

Value add(const Value& left, const Value& right);
Value subtract(const Value& left, const Value& right);
Value multiply(const Value& left, const Value& right);
Value divide(const Value& left, const Value& right);
Value floor_divide(const Value& left, const Value& right);
Value modulo(const Value& left, const Value& right);
Value power(const Value& left, const Value& right);

/// Rounds a number toward zero.
std::int64_t truncated(const Value& number);

}  // namespace troupe::jinja
