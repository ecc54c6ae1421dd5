#include "models/tokenizer/normal_form.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <vector>

#include "models/tokenizer/utf8.hpp"

namespace troupe::tokenizer {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

/// Never joins the syllable before it, but utf8proc 2.8 would drop it there.
constexpr char32_t hangul_o_yae = 0x11A7;

int combining_class(utf8proc_int32_t code) {
  return utf8proc_get_property(code)->combining_class;
}

void decompose(char32_t code, NormalForm form, Codes& codes) {
  utf8proc_int32_t parts[18];  // U+FDFA has the longest decomposition.
  const auto options = UTF8PROC_DECOMPOSE | (form.compatible ? UTF8PROC_COMPAT : 0);
  const auto size = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts, 18,
                                            static_cast<utf8proc_option_t>(options), nullptr);
  codes.insert(codes.end(), parts, parts + size);
}

// utf8proc's own ordering is quadratic in the length of a run of marks.
void order_marks(Codes& codes) {
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::find_if(run, codes.end(), [](int c) { return combining_class(c) == 0; });
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = end == run ? run + 1 : end;
  }
}

/// Moves decomposed characters to the end of `result`.
void flush(Codes& codes, NormalForm form, std::string& result) {
  if (codes.size() > 1) order_marks(codes);
  if (form.composed && codes.size() > 1) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  }
  for (const utf8proc_int32_t code : codes) append_character(result, code);
  codes.clear();
}

}  // namespace

std::string to_normal_form(std::string_view text, NormalForm form) {
  std::string result;
  result.reserve(text.size());
  Codes codes;
  for_each_character(text, [&](char32_t code, std::string_view /*bytes*/) {
    // These neither decompose nor combine with what precedes them.
    if (code < 0x80 || code == hangul_o_yae) {
      flush(codes, form, result);
      codes.push_back(static_cast<utf8proc_int32_t>(code));
    } else {
      decompose(code, form, codes);
    }
  });
  flush(codes, form, result);
  return result;
}

}  // namespace troupe::tokenizer
