#include <algorithm>
#include <functional>

#include "kernels/error.hpp"
#include "models/jinja/builtins/access.hpp"
#include "models/jinja/builtins/builtins.hpp"
#include "models/jinja/values/characters.hpp"
#include "models/jinja/values/format.hpp"
#include "models/jinja/values/operators.hpp"
#include "models/jinja/values/print.hpp"

namespace troupe::jinja {
namespace {

constexpr std::size_t npos = std::string_view::npos;

enum class Side { left, right, both };

template <Side From>
std::size_t search(std::string_view text, std::string_view part) {
  return From == Side::left ? find_first(text, part) : find_last(text, part);
}

template <Side From, class Test>
std::string_view pop_while(std::string_view& text, Test test) {
  return From == Side::left ? pop_front_while(text, test) : pop_back_while(text, test);
}

template <Text (*Convert)(std::string_view)>
Value converted(const Value& string) {
  return Convert(string.text());
}

Text titled(std::string_view text) {
  return capitalize_words(text, is_cased);
}

template <bool (*Test)(char32_t)>
bool all_are(const Value& string) {
  std::string_view rest = string.text();
  return !pop_front_while(rest, Test).empty() && rest.empty();
}

template <bool (*Wanted)(char32_t), bool (*Other)(char32_t)>
bool has_case(const Value& string) {
  const auto has = [&](bool (*test)(char32_t)) {
    std::string_view rest = string.text();
    pop_front_while(rest, std::not_fn(test));
    return !rest.empty();
  };
  return has(Wanted) && !has(Other);
}

bool is_ascii(const Value& string) {
  return length(string) == string.text().size();
}

template <Side From>
Value strip(const Value& string, Arguments& arguments) {
  const Value chars = arguments.bind({{"chars", Value::none()}})[0];
  const auto unwanted = [&](char32_t character) {
    if (chars.is(Kind::none)) return is_space(character);
    Text encoded;
    append_character(encoded, character);
    return find_first(chars.text(), encoded) != npos;
  };
  std::string_view text = string.text();
  if (From != Side::right) pop_front_while(text, unwanted);
  if (From != Side::left) pop_back_while(text, unwanted);
  return string.share(text);
}

// Cuts `text` at the separator nearest to one side. Returns that side's piece and keeps the other.
template <Side From>
std::optional<std::string_view> cut(std::string_view& text, std::string_view separator) {
  if (separator.empty()) fail("the separator is empty");
  const std::size_t at = search<From>(text, separator);
  if (at == npos) return std::nullopt;
  const std::string_view before = text.substr(0, at), after = text.substr(at + separator.size());
  text = From == Side::left ? after : before;
  return From == Side::left ? before : after;
}

template <Side From>
Value split(const Value& string, Arguments& arguments) {
  const auto [separator, most] = arguments.bind({{"sep", Value::none()}, {"maxsplit", -1}});
  const auto most_cuts = static_cast<std::size_t>(most.integer());
  std::string_view rest = string.text();
  Items pieces;
  if (separator.is(Kind::none)) {
    while (pop_while<From>(rest, is_space), !rest.empty() && pieces.size() < most_cuts) {
      pieces.push_back(string.share(pop_while<From>(rest, std::not_fn(is_space))));
    }
  } else {
    while (pieces.size() < most_cuts) {
      const auto piece = cut<From>(rest, separator.text());
      if (!piece) break;
      pieces.push_back(string.share(*piece));
    }
  }
  if (!rest.empty() || !separator.is(Kind::none)) pieces.push_back(string.share(rest));
  if (From == Side::right) std::reverse(pieces.begin(), pieces.end());
  return pieces;
}

template <Side From>
Value partition(const Value& string, Arguments& arguments) {
  const Value separator = arguments.bind({{"sep"}})[0];
  std::string_view rest = string.text();
  const auto piece = cut<From>(rest, separator.text());
  Items parts{string, "", ""};
  if (piece) parts = {string.share(*piece), separator, string.share(rest)};
  if (From == Side::right) std::swap(parts[0], parts[2]);
  return {std::move(parts), Flavor::tuple};
}

Value splitlines(const Value& string, Arguments& arguments) {
  const bool keep_ends = truthy(arguments.bind({{"keepends", false}})[0]);
  constexpr std::u32string_view breaks = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  Items lines;
  for (std::string_view rest = string.text(); !rest.empty();) {
    const auto line = pop_front_while(rest, [&](char32_t c) { return breaks.find(c) == npos; });
    if (rest.starts_with("\r\n")) pop_front(rest);
    if (!rest.empty()) pop_front(rest);
    lines.push_back(string.share(keep_ends ? std::string_view(line.data(), rest.data()) : line));
  }
  return lines;
}

// The arguments (part, start, end) of the methods that search.
struct Query {
  Query(const Value& string, Arguments& arguments) {
    const Value none = Value::none();
    const auto [sub, start, end] = arguments.bind({{"sub"}, {"start", none}, {"end", none}});
    part = sub;
    within = get_slice(string, start, end, none).text();
  }

  Value part;
  std::string_view within;
};

template <Side From>
Value find(const Value& string, Arguments& arguments) {
  const Query query(string, arguments);
  const std::size_t at = search<From>(query.within, query.part.text());
  if (at == npos) return -1;
  return string.characters_before(query.within.data() - string.text().data() + at);
}

template <Side From>
Value index(const Value& string, Arguments& arguments) {
  Value at = find<From>(string, arguments);
  if (at.integer() < 0) fail("index() did not find the substring");
  return at;
}

Value count(const Value& string, Arguments& arguments) {
  Query query(string, arguments);
  if (query.part.text().empty()) return length(string.share(query.within)) + 1;
  std::size_t found = 0;
  while (cut<Side::left>(query.within, query.part.text())) ++found;
  return found;
}

template <Side At>
bool has_affix(std::string_view text, std::string_view affix) {
  spend_on_bytes(affix.size());
  return At == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side At>
Value has_any_affix(const Value& string, Arguments& arguments) {
  const Query query(string, arguments);
  const auto matches = [&](const Value& affix) {
    return has_affix<At>(query.within, affix.text());
  };
  if (!query.part.is(Flavor::tuple)) return matches(query.part);
  return std::any_of(query.part.list().items.begin(), query.part.list().items.end(), matches);
}

template <Side At>
Value remove_affix(const Value& string, Arguments& arguments) {
  const Value affix = arguments.bind({{"affix"}})[0];
  const std::string_view text = string.text();
  const std::size_t size = has_affix<At>(text, affix.text()) ? affix.text().size() : 0;
  return string.share(text.substr(At == Side::left ? size : 0, text.size() - size));
}

Value replace(const Value& string, Arguments& arguments) {
  const auto [old, fresh, most] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  const std::string_view replacement = fresh.text();
  std::string_view rest = string.text();
  Text result;
  for (std::size_t done = 0; done < static_cast<std::size_t>(most.integer()); ++done) {
    if (!old.text().empty()) {
      const auto piece = cut<Side::left>(rest, old.text());
      if (!piece) break;
      result += *piece;
    } else if (done > 0) {
      if (rest.empty()) break;
      append_character(result, pop_front(rest));
    }
    result += replacement;
  }
  return std::move(result += rest);
}

Value join(const Value& separator, Arguments& arguments) {
  const Iteration parts(arguments.bind({{"iterable"}})[0]);
  spend(parts.items().size());
  Text result;
  for (const Value& part : parts) {
    if (&part != parts.items().data()) result += separator.text();
    result += part.text();
  }
  return result;
}

std::int64_t spare_width(const Value& string, const Value& width) {
  return std::max<std::int64_t>(width.integer(), 0) - static_cast<std::int64_t>(length(string));
}

template <Side Padded>
Value pad(const Value& string, Arguments& arguments) {
  const auto [width, fill] = arguments.bind({{"width"}, {"fillchar", " "}});
  const std::int64_t spare = spare_width(string, width);
  if (spare <= 0) return string;
  std::int64_t before = Padded == Side::left ? spare : 0;
  if (Padded == Side::both) before = spare / 2 + (spare & width.integer() & 1);
  return padding(fill.text(), before).append(string.text()) + padding(fill.text(), spare - before);
}

Value zfill(const Value& string, Arguments& arguments) {
  const Text zeros = padding("0", spare_width(string, arguments.bind({{"width"}})[0]));
  Text text(string.text());
  return std::move(text.insert(text.starts_with('-') || text.starts_with('+') ? 1 : 0, zeros));
}

Value format(const Value& string, Arguments& arguments) {
  return format_braces(string.text(), arguments);
}

constexpr NamedBuiltin methods[] = {
    {"startswith", has_any_affix<Side::left>},
    {"endswith", has_any_affix<Side::right>},
    {"strip", strip<Side::both>},
    {"lstrip", strip<Side::left>},
    {"rstrip", strip<Side::right>},
    {"split", split<Side::left>},
    {"rsplit", split<Side::right>},
    {"splitlines", splitlines},
    {"partition", partition<Side::left>},
    {"rpartition", partition<Side::right>},
    {"removeprefix", remove_affix<Side::left>},
    {"removesuffix", remove_affix<Side::right>},
    {"find", find<Side::left>},
    {"rfind", find<Side::right>},
    {"index", index<Side::left>},
    {"rindex", index<Side::right>},
    {"count", count},
    {"replace", replace},
    {"join", join},
    {"format", format},
    {"upper", unary<converted<upper>>},
    {"lower", unary<converted<lower>>},
    {"capitalize", unary<converted<capitalized>>},
    {"title", unary<converted<titled>>},
    {"ljust", pad<Side::right>},
    {"rjust", pad<Side::left>},
    {"center", pad<Side::both>},
    {"zfill", zfill},
    {"isspace", unary<all_are<is_space>>},
    {"isalpha", unary<all_are<is_letter>>},
    {"isalnum", unary<all_are<is_alphanumeric>>},
    {"isdigit", unary<all_are<is_digit>>},
    {"isdecimal", unary<all_are<is_digit>>},
    {"isascii", unary<is_ascii>},
    {"isupper", unary<has_case<is_upper, is_lower>>},
    {"islower", unary<has_case<is_lower, is_upper>>},
};

}  // namespace

Builtins string_methods() {
  return methods;
}

Value call_string_method(std::string_view name, const Value& subject, Arguments arguments) {
  const Builtin method = find_builtin(methods, name);
  return method(to_string(subject), arguments);
}

}  // namespace troupe::jinja
