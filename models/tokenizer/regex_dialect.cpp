#include "models/tokenizer/regex_dialect.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "kernels/error.hpp"

namespace troupe::tokenizer {
namespace {

constexpr std::string_view word_members = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
constexpr std::string_view shared_escapes = "ADadefnrtxzZ";
constexpr std::array<std::string_view, 8> shared_groups = {
    "(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?i:", "(?-i:"};

class Translator {
 public:
  Translator(std::string_view expression, Compiles compiles)
      : rest_(expression), compiles_(compiles) {}

  std::string run() {
    if (rest_.starts_with("(?i)")) copy(4);
    while (!rest_.empty()) {
      if (rest_.front() == '\\') {
        escape();
      } else if (class_depth_ > 0) {
        class_member();
      } else {
        element();
      }
    }
    return std::move(result_);
  }

 private:
  void element() {
    const auto starts = [this](std::string_view group) { return rest_.starts_with(group); };
    if (starts("(*") || (starts("(?") && std::ranges::none_of(shared_groups, starts))) refuse(4);
    if (starts("{")) {
      // In Oniguruma {,n} is a count, and a + after a count or a ? after {n} repeats it.
      const std::size_t end = rest_.find_first_not_of("0123456789,", 1);
      const std::string_view after = rest_.substr(std::min(end, rest_.size()));
      const bool is_exact = rest_.substr(0, end).find(',') == rest_.npos;
      if (starts("{,") || after.starts_with("}+") || (is_exact && after.starts_with("}?"))) {
        refuse(rest_.size() - after.size() + 2);
      }
    }
    if (starts("[")) {
      class_depth_ = 1;
      copy(starts("[^") ? 2 : 1);
      if (starts("]")) copy(1);
    } else {
      copy(1);
    }
  }

  void class_member() {
    for (const std::string_view form : {"&&", "[^", "[:", "[]"}) {
      if (rest_.starts_with(form)) refuse(2);
    }
    // A class within a class is their union, so its brackets can go.
    const bool opens = rest_.front() == '[';
    const bool closes = rest_.front() == ']';
    class_depth_ += static_cast<int>(opens) - static_cast<int>(closes);
    if (opens || (closes && class_depth_ > 0)) {
      replace(1, "");
      if (rest_.starts_with('-')) replace(1, "\\-");
    } else {
      copy(1);
    }
  }

  void escape() {
    if (rest_.size() < 2) refuse(1);
    const char kind = rest_[1];
    if (kind == 's' || kind == 'S') {
      // PCRE2's own \s also matches U+180E.
      replace(2, kind == 's' ? "\\p{White_Space}" : "\\P{White_Space}");
    } else if (kind == 'w' && class_depth_ > 0) {
      replace(2, word_members);
    } else if ((kind == 'w' || kind == 'W') && class_depth_ == 0) {
      // Outside a class, Oniguruma also counts Latin-1's superscripts and fractions.
      replace(2, fmt::format("[{}{}¹²³¼½¾]", kind == 'W' ? "^" : "", word_members));
    } else if (kind == 'u') {
      replace(6, fmt::format("\\x{{{}}}", rest_.substr(2, 4)));
    } else if (kind == 'p' || kind == 'P' || rest_.starts_with("\\x{")) {
      braced_escape(kind);
    } else if (std::isalnum(static_cast<unsigned char>(kind)) == 0 ||
               shared_escapes.find(kind) != shared_escapes.npos) {
      copy(2);
    } else {
      refuse(2);
    }
  }

  void braced_escape(char kind) {
    const std::size_t close = rest_.find('}');
    if (!rest_.substr(2).starts_with('{') || close == rest_.npos) refuse(3);
    const std::string_view name = rest_.substr(3, close - 3);
    // Without "sc:", PCRE2 also matches characters that are only used with a script.
    const std::string script = fmt::format("\\{}{{sc:{}}}", kind, name);
    replace(close + 1, compiles_(script) ? script : rest_.substr(0, close + 1));
  }

  void copy(std::size_t size) { replace(size, rest_.substr(0, size)); }

  void replace(std::size_t size, std::string_view spelling) {
    result_ += spelling;
    rest_.remove_prefix(std::min(size, rest_.size()));
  }

  [[noreturn]] void refuse(std::size_t size) const {
    fail("\"{}\" is not supported", rest_.substr(0, size));
  }

  std::string_view rest_;
  Compiles compiles_;
  std::string result_;
  int class_depth_ = 0;
};

}  // namespace

std::string to_pcre2(std::string_view expression, Compiles compiles) {
  return Translator(expression, compiles).run();
}

}  // namespace troupe::tokenizer
