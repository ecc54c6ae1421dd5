#pragma once

#include "engine/grammar/shape.hpp"

namespace troupe::grammar {

/// Makes the rules for white space, strings and numbers, each distinct one once.
class ScalarRules {
 public:
  ScalarRules(Grammar& grammar, Budget& budget);

  /// Nothing, a space, or a line break and an indent.
  RuleId space() const { return space_; }
  RuleId string(const Shape& shape);
  RuleId string(const Language& language, Counts length = {});
  RuleId number(const Shape& shape);

  /// The texts that match all of a shape's patterns.
  const Language& texts(const Shape& shape);
  /// The shape's literals that keep its other keywords.
  std::vector<Node> literals(const Shape& shape);

 private:
  using Patterns = std::vector<std::string>;

  static Patterns patterns_of(const Shape& shape);

  Grammar& grammar_;
  Budget& budget_;
  RuleId space_;
  std::map<Patterns, Language> texts_;
  std::map<std::pair<Patterns, Counts>, RuleId> strings_;
  std::map<std::pair<NumberRules, bool>, RuleId> numbers_;
};

}  // namespace troupe::grammar
