#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "models/tokenizer/field.hpp"
#include "models/tokenizer/utf8.hpp"

namespace troupe::tokenizer {

/// A compiled search for a string or a regular expression. Threads may share one.
class Pattern {
 public:
  static Pattern literal(std::string_view text);

  /// Compiles an expression in Oniguruma's syntax, which is that of `tokenizer.json`.
  static Pattern regex(std::string_view expression);

  /// Compiles `{"String": ...}` or `{"Regex": ...}`.
  static Pattern read(const Field& field);

  /// The first match at or after byte `from` of valid UTF-8.
  std::optional<std::string_view> find(std::string_view text, std::size_t from) const;

  /// Cuts valid UTF-8 into matches and the gaps between them, calling `visit(part, is_match)`.
  /// Only matches may be empty.
  template <class Visit>
  void segment(std::string_view text, Visit visit) const;

 private:
  struct Code;
  explicit Pattern(std::shared_ptr<const Code> code) : code_(std::move(code)) {}

  std::shared_ptr<const Code> code_;
};

template <class Visit>
void Pattern::segment(std::string_view text, Visit visit) const {
  if (text.empty()) return;
  std::size_t done = 0;
  std::size_t from = 0;
  while (const auto match = find(text, from)) {
    const auto start = static_cast<std::size_t>(match->data() - text.data());
    if (start > done) visit(text.substr(done, start - done), false);
    // An empty match that touches the match before it does not count.
    if (!match->empty() || start > done || start == 0) visit(*match, true);
    from = done = start + match->size();
    if (done == text.size()) return;
    if (match->empty()) from += first_character(text.substr(from)).size;
  }
  visit(text.substr(done), false);
}

}  // namespace troupe::tokenizer
