#include "models/jinja/values/numbers.hpp"

#include <charconv>

#include "models/jinja/values/characters.hpp"

namespace troupe::jinja {
namespace {

// Drops what Python allows and from_chars does not: white space, a plus, underscores.
Text bare(std::string_view text) {
  pop_front_while(text, is_space);
  pop_back_while(text, is_space);
  if (text.starts_with('+')) text.remove_prefix(1);
  Text digits = lower(text);
  if (!digits.starts_with('_') && !digits.ends_with('_')) std::erase(digits, '_');
  return digits;
}

template <class Number, class... Base>
std::optional<Value> parse_whole(const Text& text, Base... base) {
  Number number{};
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

std::optional<Value> parse_integer(std::string_view text, std::int64_t base) {
  Text digits = bare(text);
  const std::size_t start = digits.starts_with('-') ? 1 : 0;
  for (const auto& [prefix, radix] : {std::pair{"0x", 16}, {"0o", 8}, {"0b", 2}}) {
    if ((base != 0 && base != radix) || digits.compare(start, 2, prefix) != 0) continue;
    digits.erase(start, 2);
    base = radix;
  }
  if (base == 0) base = 10;
  if (base < 2 || base > 36) return std::nullopt;
  return parse_whole<std::int64_t>(digits, static_cast<int>(base));
}

std::optional<Value> parse_real(std::string_view text) {
  return parse_whole<double>(bare(text));
}

}  // namespace troupe::jinja
