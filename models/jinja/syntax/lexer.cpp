#include "models/jinja/syntax/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "kernels/error.hpp"
#include "models/jinja/values/characters.hpp"
#include "models/jinja/values/numbers.hpp"

namespace troupe::jinja {
namespace {

constexpr std::size_t npos = std::string_view::npos;

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Consumes the end of a tag, and the white space after it that its form removes.
bool consume_closer(std::string_view& text, std::string_view closer, bool trim_newline) {
  std::string_view rest = text;
  const bool strip = consume(rest, "-");
  const bool keep = !strip && closer != "}}" && consume(rest, "+");
  if (!consume(rest, closer)) return false;
  if (strip) {
    pop_front_while(rest, is_space);
  } else if (trim_newline && !keep) {
    consume(rest, "\n");
  }
  text = rest;
  return true;
}

// Consumes a whole tag that holds just `word`.
bool consume_bare_tag(std::string_view& text, std::string_view word, bool trim_newline) {
  std::string_view rest = text;
  if (!consume(rest, "{%-") && !consume(rest, "{%+") && !consume(rest, "{%")) return false;
  pop_front_while(rest, is_space);
  if (!consume(rest, word)) return false;
  pop_front_while(rest, is_space);
  if (!consume_closer(rest, "%}", trim_newline)) return false;
  text = rest;
  return true;
}

// Reads from `least` to `most` digits as the code of a character.
char32_t consume_code(std::string_view& text, int base, std::size_t least, std::size_t most) {
  std::uint32_t code = 0;
  const char* end = text.data() + std::min(most, text.size());
  const std::size_t size = std::from_chars(text.data(), end, code, base).ptr - text.data();
  if (size < least || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
    fail("a string has an invalid escape");
  }
  text.remove_prefix(size);
  return code;
}

// Consumes what follows a backslash. An unknown escape stays as written.
void consume_escape(std::string_view& text, Text& out) {
  constexpr std::string_view letters = "\\'\"abfnrtv", meanings = "\\'\"\a\b\f\n\r\t\v";
  if (const std::size_t at = letters.find(text.front()); at != npos) {
    out += meanings[at];
    text.remove_prefix(1);
  } else if (const std::size_t form = std::string_view("xuU").find(text.front()); form != npos) {
    text.remove_prefix(1);
    append_character(out, consume_code(text, 16, 2U << form, 2U << form));
  } else if (text.front() >= '0' && text.front() <= '7') {
    append_character(out, consume_code(text, 8, 1, 3));
  } else if (!consume(text, "\n")) {
    out += '\\';
  }
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), rest_(source), line_(line) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      read_text(next_opener());
      if (consume_bare_tag(rest_, "raw", false)) {
        read_raw();
      } else if (rest_.starts_with("{#")) {
        skip_comment();
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    sync_line();
    add(Token::Type::end, "the end of the template");
    return std::move(tokens_);
  }

 private:
  void sync_line() {
    const std::size_t offset = rest_.data() - source_.data();
    line_ += static_cast<int>(std::count(source_.data() + counted_, rest_.data(), '\n'));
    counted_ = offset;
  }

  void add(Token::Type type, std::string_view spelling, Value value = {}) {
    tokens_.push_back({type, line_, spelling, std::move(value)});
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::size_t next_opener() const {
    std::size_t at = rest_.find('{');
    while (at != npos && rest_.substr(at + 1, 1).find_first_of("{%#") != 0) {
      at = rest_.find('{', at + 1);
    }
    return at;
  }

  // Reads the text before a tag, less the white space that the tag removes.
  void read_text(std::size_t size) {
    sync_line();
    std::string_view text = take(size);
    const std::string_view opener = rest_.substr(0, 3);
    if (opener.ends_with('-')) {
      pop_back_while(text, is_space);
    } else if (!opener.empty() && opener[1] != '{' && !opener.ends_with('+')) {
      std::string_view kept = text;
      pop_back_while(kept, [](char32_t c) { return c != '\n' && is_space(c); });
      const char* cut = kept.data() + kept.size();
      if (cut == source_.data() || cut[-1] == '\n') text = kept;
    }
    if (!text.empty()) add(Token::Type::text, text, text);
    sync_line();
  }

  void read_raw() {
    for (std::size_t at = rest_.find("{%"); at != npos; at = rest_.find("{%", at + 1)) {
      std::string_view after = rest_.substr(at);
      if (!consume_bare_tag(after, "endraw", true)) continue;
      read_text(at);
      rest_ = after;
      return;
    }
    fail("'raw' has no 'endraw'");
  }

  std::string_view take_opener() {
    const std::string_view opener = take(2);
    if (!consume(rest_, "-")) consume(rest_, "+");
    return opener;
  }

  void skip_comment() {
    take_opener();
    while (!consume_closer(rest_, "#}", true)) {
      if (take(1).empty()) fail("a comment has no closing '#}}'");
    }
  }

  void read_tag() {
    const std::string_view opener = take_opener();
    const std::string_view closer = opener == "{{" ? "}}" : "%}";
    add(Token::Type::symbol, opener);
    // Within brackets, as in {{ {'a': {}} }}, a closer is two ordinary symbols.
    for (int brackets = 0;;) {
      pop_front_while(rest_, is_space);
      sync_line();
      if (rest_.empty()) return;
      if (brackets <= 0 && consume_closer(rest_, closer, closer == "%}")) break;
      const char first = rest_.front();
      brackets += first == '(' || first == '[' || first == '{';
      brackets -= first == ')' || first == ']' || first == '}';
      read_token(first);
    }
    add(Token::Type::symbol, closer);
  }

  void read_token(char first) {
    if (first == '"' || first == '\'') return read_string();
    if (first >= '0' && first <= '9') return read_number();
    const std::string_view name =
        pop_front_while(rest_, [](char32_t c) { return c == '_' || is_alphanumeric(c); });
    if (!name.empty()) return add(Token::Type::name, name);
    for (const std::string_view pair : {"**", "//", "==", "!=", "<=", ">="}) {
      if (consume(rest_, pair)) return add(Token::Type::symbol, pair);
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(first) == npos) {
      fail("unexpected character '{:.1}'", rest_);
    }
    add(Token::Type::symbol, take(1));
  }

  void read_string() {
    const char* start = rest_.data();
    const std::string_view mark = take(1);
    Text text;
    while (!consume(rest_, mark)) {
      if (rest_.size() < 2) fail("a string has no closing quote");
      if (consume(rest_, "\\")) {
        consume_escape(rest_, text);
      } else {
        text += take(1);
      }
    }
    add(Token::Type::constant, {start, rest_.data()}, std::move(text));
  }

  // Consumes `prefix` and the digits after it, if there are any.
  bool consume_digits(std::string_view prefix) {
    std::string_view rest = rest_;
    if (!consume(rest, prefix) || rest.substr(0, 1).find_first_of("0123456789") != 0) return false;
    rest_ = rest.substr(std::min(rest.find_first_not_of("0123456789_"), rest.size()));
    return true;
  }

  void read_number() {
    const char* start = rest_.data();
    bool real = false;
    if (rest_.starts_with('0') && rest_.substr(1, 1).find_first_of("xXoObB") == 0) {
      pop_front_while(rest_, is_alphanumeric);
    } else if (consume_digits("") && start[-1] != '.') {  // `pairs.0.1` is two look-ups.
      real = consume_digits(".");
      const auto exponents = {"e", "e+", "e-", "E", "E+", "E-"};
      real |= std::any_of(exponents.begin(), exponents.end(),
                          [this](const char* prefix) { return consume_digits(prefix); });
    }
    const std::string_view spelling(start, rest_.data());
    const std::optional<Value> number = real ? parse_real(spelling) : parse_integer(spelling, 0);
    if (!number) fail("{:.100} is not a number that fits in 64 bits", spelling);
    add(Token::Type::constant, spelling, *number);
  }

  std::string_view source_, rest_;
  int& line_;
  std::size_t counted_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::string normalize_newlines(std::string_view source) {
  std::string result;
  while (!source.empty()) {
    if (consume(source, "\r\n") || consume(source, "\r")) {
      result += '\n';
    } else {
      result += source.front();
      source.remove_prefix(1);
    }
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

std::vector<Token> tokenize(std::string_view source, int& line) {
  return Lexer(source, line).run();
}

}  // namespace troupe::jinja
