#include "models/tokenizer/files.hpp"
#include "models/tokenizer/pre_tokenizer.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/temp_folder.hpp"

namespace troupe::test {
namespace {

using namespace tokenizer;

/// What `read` makes of a stage that is written as the members of a JSON object.
template <class Read>
auto read_stage(std::string_view members, Read read) {
  const TempFolder folder;
  folder.write("tokenizer.json", fmt::format("{{{}}}", members));
  return read(Files(folder.path()).description());
}

std::string normalized(std::string_view members, std::string_view text) {
  return read_stage(members, read_normalizer).apply({text, true}).text;
}

std::string words(std::string_view members, std::string_view text, bool at_start = true) {
  const auto stage = read_stage(members, [](const Field& field) { return PreTokenizer(field); });
  std::string result;
  stage.feeding([&](Piece word) { result.append(word.text) += '|'; })({text, at_start});
  return result;
}

/// The text with each match in angle brackets.
std::string matches(std::string_view expression, std::string_view text) {
  std::string result;
  Pattern::regex(expression).segment(text, [&](std::string_view part, bool is_match) {
    result += is_match ? fmt::format("<{}>", part) : std::string(part);
  });
  return result;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(tokenizer_stages)

BOOST_AUTO_TEST_CASE(normal_forms_order_and_compose) {
  const std::string text = "q\u0307\u0323 e\u0301 \uFB01 \u1E9B";
  BOOST_TEST(normalized(R"("type": "NFC")", text) == "q\u0323\u0307 \u00E9 \uFB01 \u1E9B");
  BOOST_TEST(normalized(R"("type": "NFD")", text) == "q\u0323\u0307 e\u0301 \uFB01 \u017F\u0307");
  BOOST_TEST(normalized(R"("type": "NFKC")", text) == "q\u0323\u0307 \u00E9 fi \u1E61");
  BOOST_TEST(normalized(R"("type": "NFKD")", text) == "q\u0323\u0307 e\u0301 fi s\u0307");
  BOOST_TEST(normalized(R"("type": "NFC")", "\uAC00\u11A8\uAC00\u11A7") == "\uAC01\uAC00\u11A7");
}

BOOST_AUTO_TEST_CASE(a_megabyte_of_marks_is_ordered) {
  std::string text;
  std::string first;
  std::string second;
  for (int i = 0; i < 350'000; ++i) text += "\u0F73", first += "\u0F71", second += "\u0F72";
  BOOST_TEST((normalized(R"("type": "NFC")", text) == first + second));
}

BOOST_AUTO_TEST_CASE(other_normalizers_edit_the_text) {
  BOOST_TEST(normalized(R"("type": "Lowercase")", "AΣ İ") == "aσ i\u0307");
  BOOST_TEST(normalized(R"("type": "StripAccents")", "e\u0301") == "e");
  BOOST_TEST(normalized(R"("type": "Strip", "strip_right": false)", "\u00A0\na ") == "a ");
  BOOST_TEST(normalized(R"("type": "Strip", "strip_left": false)", " a\u2028") == " a");
  BOOST_TEST(normalized(R"("type": "Prepend", "prepend": "_")", "") == "");
  const auto replace = R"("type": "Replace", "pattern": {"String": "."}, "content": "$0")";
  BOOST_TEST(normalized(replace, "a.b") == "a$0b");
}

BOOST_AUTO_TEST_CASE(split_has_five_behaviours_each_way) {
  const auto with = [](std::string_view behavior, bool invert) {
    const auto members = fmt::format(
        R"("type": "Split", "pattern": {{"String": "-"}}, "behavior": "{}", "invert": {})",
        behavior, invert);
    return words(members, "-a--b-");
  };
  BOOST_TEST(with("Removed", false) == "a|b|");
  BOOST_TEST(with("Isolated", false) == "-|a|-|-|b|-|");
  BOOST_TEST(with("MergedWithPrevious", false) == "-|a-|-|b-|");
  BOOST_TEST(with("MergedWithNext", false) == "-a|-|-b|-|");
  BOOST_TEST(with("Contiguous", false) == "-|a|--|b|-|");
  BOOST_TEST(with("Removed", true) == "-|-|-|-|");
  BOOST_TEST(with("Isolated", true) == "-|a|-|-|b|-|");
  BOOST_TEST(with("MergedWithPrevious", true) == "-a|-|-b|-|");
  BOOST_TEST(with("MergedWithNext", true) == "-|a-|-|b-|");
  BOOST_TEST(with("Contiguous", true) == "-|a|--|b|-|");
}

BOOST_AUTO_TEST_CASE(other_pre_tokenizers_cut_the_text) {
  BOOST_TEST(words(R"("type": "Digits")", "a12½b") == "a|12½|b|");
  BOOST_TEST(words(R"("type": "Digits", "individual_digits": true)", "a12") == "a|1|2|");
  BOOST_TEST(words(R"("type": "Punctuation")", "a+¿€b") == "a|+|¿|€b|");
  BOOST_TEST(words(R"("type": "Whitespace")", " a_1?! é") == "a_1|?!|é|");
  BOOST_TEST(words(R"("type": "WhitespaceSplit")", " a?\tb") == "a?|b|");
  BOOST_TEST(words(R"("type": "ByteLevel")", "it's  1") == "Ġit|'s|Ġ|Ġ1|");
}

BOOST_AUTO_TEST_CASE(metaspace_prepends_by_its_scheme) {
  const std::string metaspace = R"("type": "Metaspace", "replacement": "_")";
  BOOST_TEST(words(metaspace, "a  b", false) == "_a|_|_b|");
  BOOST_TEST(words(metaspace, " a") == "_a|");
  BOOST_TEST(words(metaspace + R"(, "add_prefix_space": false)", "a b") == "a|_b|");
  const std::string first = metaspace + R"(, "prepend_scheme": "first", "split": false)";
  BOOST_TEST(words(first, "a b") == "_a_b|");
  BOOST_TEST(words(first, "a b", false) == "a_b|");
}

BOOST_AUTO_TEST_CASE(expressions_mean_what_they_do_in_oniguruma) {
  BOOST_TEST(matches(R"(\s)", "\u180E\u0085") == "\u180E<\u0085>");
  BOOST_TEST(matches(R"([^\s]+)", "\u180E a") == "<\u180E> <a>");
  BOOST_TEST(matches(R"(\w+)", "e\u0301²-") == "<e\u0301²>-");
  BOOST_TEST(matches(R"(\p{Han}+)", "中。") == "<中>。");
  BOOST_TEST(matches(R"((?i:'s))", "'S'ſ") == "<'S><'ſ>");
  BOOST_TEST(matches(R"([^a[bc]]+)", "abc[]") == "abc<[]>");
  BOOST_TEST(matches(R"(\u0041$)", "A\nA\rA") == "<A>\nA\r<A>");
  BOOST_TEST(matches("a*", "éaab") == "<>é<aa>b<>");
}

BOOST_AUTO_TEST_CASE(expressions_that_would_change_meaning_are_refused) {
  for (const char* form : {R"(\h)", R"(\b)", R"(\C)", R"([\W])", "[a&&b]", "[[:alpha:]]", "(?m).",
                           "a{1,3}+", "a{,3}", "a{2}?", "(*UTF)", "\\"}) {
    CHECK_FAILS(Pattern::regex(form), "is not supported");
  }
}

BOOST_AUTO_TEST_CASE(a_repeated_group_spans_a_megabyte_but_runaway_search_is_stopped) {
  const std::string text(1 << 20, 'a');
  BOOST_TEST(matches("(?:a|b)+", text).size() == text.size() + 2);
  CHECK_FAILS(matches("(?:a|aa)+$", text.substr(0, 100) + "b"), "match limit");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
