#include "engine/grammar/scalars.hpp"

#include <nlohmann/json.hpp>

#include "engine/grammar/regex.hpp"
#include "engine/grammar/spelling.hpp"
#include "models/tokenizer/utf8.hpp"

namespace troupe::grammar {
namespace {

bool has_length(std::string_view text, Counts counts) {
  std::size_t length = 0;
  tokenizer::for_each_character(text, [&](char32_t, std::string_view) { ++length; });
  return counts.min <= length && length <= counts.max;
}

}  // namespace

ScalarRules::ScalarRules(Grammar& grammar, Budget& budget) : grammar_(grammar), budget_(budget) {
  RuleWriter rule(grammar, budget);
  spell_bare(matching(R"(^( |\n\n?( {0,40}|\t{0,10}))?$)", budget), rule);
  space_ = rule.id();
}

ScalarRules::Patterns ScalarRules::patterns_of(const Shape& shape) {
  Patterns patterns;
  for (const auto& [pattern, source] : shape.patterns) patterns.push_back(pattern);
  return patterns;
}

const Language& ScalarRules::texts(const Shape& shape) {
  const auto [found, is_new] = texts_.try_emplace(patterns_of(shape), Language::everything());
  Language& language = found->second;
  if (!is_new) return language;
  for (const auto& pattern : shape.patterns) {
    language = blaming(pattern.second, [&] {
      return intersect(language, matching(pattern.first, budget_), budget_);
    });
  }
  return language;
}

RuleId ScalarRules::string(const Shape& shape) {
  const auto [found, is_new] = strings_.try_emplace({patterns_of(shape), shape.length});
  if (is_new) found->second = string(texts(shape), shape.length);
  return found->second;
}

RuleId ScalarRules::string(const Language& language, Counts length) {
  RuleWriter rule(grammar_, budget_, length);
  spell_quoted(language, rule);
  return rule.id();
}

RuleId ScalarRules::number(const Shape& shape) {
  const bool allows_fraction = (shape.allowed_types & types::fraction) != 0;
  const auto [found, is_new] = numbers_.try_emplace({shape.numbers, allows_fraction});
  if (!is_new) return found->second;
  RuleWriter rule(grammar_, budget_);
  const Node divisor = shape.first_keyword("multipleOf");
  const auto write = [&] {
    spell_bare(number_language(shape.numbers, allows_fraction, budget_), rule);
  };
  divisor != nullptr ? blaming(divisor, write) : write();
  return found->second = rule.id();
}

std::vector<Node> ScalarRules::literals(const Shape& shape) {
  const Language numbers = number_filter(shape.numbers, budget_);
  const Language& strings = texts(shape);
  std::vector<Node> kept = *shape.literals;
  std::erase_if(kept, [&](Node literal) {
    const unsigned type = type_of(*literal);
    if ((shape.allowed_types & type) == 0) return true;
    if (literal->is_number()) return !numbers.contains(decimal_text(*literal));
    if (literal->is_string()) {
      const auto& text = literal->get_ref<const std::string&>();
      budget_.spend(text.size());
      return !has_length(text, shape.length) || !strings.contains(text);
    }
    if ((shape.described_types & type) != 0)
      throw Refusal{literal,
                    "is a fixed array or object beside keywords for its contents, which is not "
                    "supported; keep one of the two"};
    return false;
  });
  return kept;
}

}  // namespace troupe::grammar
