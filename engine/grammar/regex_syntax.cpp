#include "engine/grammar/regex_syntax.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

#include "models/tokenizer/utf8.hpp"

namespace troupe::grammar {
namespace {

using Kind = Regex::Kind;

constexpr int max_depth = 64;

CodeSet only(char32_t code) {
  return {{code, code}};
}

bool is_single(const CodeSet& codes) {
  return codes.size() == 1 && codes[0].first == codes[0].second;
}

CodeSet all_but(CodeSet codes) {
  std::ranges::sort(codes);
  CodeSet others;
  char32_t next = 0;
  for (const auto& [low, high] : codes) {
    if (next < low) others.emplace_back(next, low - 1);
    next = std::max<char32_t>(next, high + 1);
  }
  if (next <= last_code) others.emplace_back(next, last_code);
  return others;
}

/// The class of `\d`, `\w` or `\s`.
CodeSet named_class(int letter) {
  if (letter == 'd') return {{'0', '9'}};
  if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

class Parser {
 public:
  Parser(std::string_view pattern, Budget& budget) : rest_(pattern), budget_(budget) {}

  Regex whole() {
    Regex regex = choice(0);
    if (!rest_.empty()) fail("has a ) that closes nothing");
    return regex;
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t take_code() {
    if (rest_.empty()) fail("ends too early");
    budget_.spend(Budget::allocation);
    const tokenizer::Character character = tokenizer::first_character(rest_);
    rest_.remove_prefix(character.size);
    return character.code;
  }

  std::optional<std::uint32_t> take_number(int base, std::size_t most_digits) {
    const std::string_view digits = rest_.substr(0, most_digits);
    std::uint32_t number = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
    if (error == std::errc::result_out_of_range) fail("has a number that is too large");
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - digits.begin());
    return number;
  }

  Regex choice(int depth) {
    if (depth > max_depth) fail("nests groups more than {} deep", max_depth);
    Regex options{Kind::choice};
    do {
      budget_.spend(Budget::allocation);
      Regex& sequence = options.parts.emplace_back(Regex{Kind::sequence});
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')')
        sequence.parts.push_back(repeated(atom(depth)));
    } while (take("|"));
    return options;
  }

  Regex repeated(Regex part) {
    Regex repeat{.kind = Kind::repeat, .max = Regex::endless};
    if (take("+")) {
      repeat.min = 1;
    } else if (take("?")) {
      repeat.max = 1;
    } else if (!take("*") && !take_counts(repeat)) {
      return part;
    }
    // Laziness does not change what matches.
    take("?");
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  /// A brace that starts no counts is an ordinary character.
  bool take_counts(Regex& repeat) {
    const std::string_view before = rest_;
    if (!take("{")) return false;
    const auto min = take_number(10, rest_.size());
    const auto max = take(",") ? take_number(10, rest_.size()) : min;
    if (!(min || max) || !take("}")) {
      rest_ = before;
      return false;
    }
    if (!min) fail("has {{,n}}, which dialects read differently; write {{0,n}}");
    repeat.min = *min;
    repeat.max = max.value_or(Regex::endless);
    if (repeat.min > repeat.max) fail("has counts in the wrong order");
    return true;
  }

  Regex atom(int depth) {
    if (take("\\A")) return {Kind::begin};
    if (take("\\Z") || take("\\z")) return {Kind::end};
    switch (const char32_t code = take_code()) {
      case '^': return {Kind::begin};
      case '$': return {Kind::end};
      case '(': return group(depth + 1);
      case '[': return {Kind::character, {}, bracket()};
      case '.':
        return {Kind::character, {}, all_but({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})};
      case '\\': return {Kind::character, {}, escape(false)};
      case '*':
      case '+':
      case '?': fail("has a {} with nothing to repeat", static_cast<char>(code));
      default: return {Kind::character, {}, only(code)};
    }
  }

  Regex group(int depth) {
    Regex group{take("?=") ? Kind::if_ahead : take("?!") ? Kind::unless_ahead : Kind::sequence};
    if (group.kind == Kind::sequence) {
      if (take("?<=") || take("?<!")) fail("has a lookbehind, which is not supported");
      if (take("?<") || take("?P<")) {
        while (!take(">")) take_code();
      } else if (!take("?:") && take("?")) {
        fail("has flags or a kind of group that is not supported");
      }
    }
    group.parts.push_back(choice(depth));
    if (!take(")")) fail("has a ( that is never closed");
    return group;
  }

  CodeSet bracket() {
    const bool is_negated = take("^");
    const auto member = [&] {
      if (rest_.starts_with("[:")) fail("has a POSIX class, which is not supported");
      return take("\\") ? escape(true) : only(take_code());
    };
    CodeSet codes;
    while (!take("]")) {
      CodeSet first = member();
      if (is_single(first) && !rest_.starts_with("-]") && take("-")) {
        const CodeSet last = member();
        if (!is_single(last) || last[0] < first[0]) fail("has a range that is not valid");
        first[0].second = last[0].first;
      }
      codes.insert(codes.end(), first.begin(), first.end());
    }
    return is_negated ? all_but(codes) : codes;
  }

  CodeSet escape(bool is_in_bracket) {
    constexpr std::string_view letters = "tnvfr";
    const char32_t code = take_code();
    if (code >= 0x80 || std::isalnum(static_cast<int>(code)) == 0) return only(code);
    const auto letter = static_cast<char>(code);
    if (letter == 'd' || letter == 'w' || letter == 's') return named_class(letter);
    if (letter == 'D' || letter == 'W' || letter == 'S')
      return all_but(named_class(std::tolower(letter)));
    if (letters.find(letter) != letters.npos) return only('\t' + letters.find(letter));
    if (letter == 'b' && is_in_bracket) return only('\b');
    if (letter == '0' && (rest_.empty() || rest_[0] < '0' || rest_[0] > '9')) return only(0);
    if (letter == 'x') return only(hex(2));
    if (letter != 'u') fail("has \\{}, which is not supported", letter);
    const char32_t unit = hex(4);
    if (unit < 0xD800 || unit > 0xDBFF || !take("\\u")) return only(unit);
    return only(0x10000 + ((unit & 0x3FF) << 10) + (hex(4) & 0x3FF));
  }

  char32_t hex(std::size_t digits) {
    const bool is_braced = take("{");
    const std::size_t before = rest_.size();
    const auto code = take_number(16, is_braced ? 6 : digits);
    if (!code || *code > last_code || !(is_braced ? take("}") : before - rest_.size() == digits))
      fail("has a hexadecimal escape that is not valid");
    return *code;
  }

  std::string_view rest_;
  Budget& budget_;
};

}  // namespace

Regex parse_regex(std::string_view pattern, Budget& budget) {
  return Parser(pattern, budget).whole();
}

}  // namespace troupe::grammar
