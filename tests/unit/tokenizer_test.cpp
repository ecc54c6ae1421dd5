#include <algorithm>
#include <future>
#include <random>

#include "tests/support/checks.hpp"
#include "tests/support/tokenizers.hpp"

namespace troupe::test {
namespace {

using Tokens = std::vector<Token>;

/// The tokens of a text, each followed by a bar. One outside the vocabulary shows as its id.
std::string pieces(const TokenizerRecipe& recipe, std::string_view text, bool framed = false) {
  const std::vector<std::string> texts = recipe.texts();
  std::string result;
  for (const Token token : recipe.load().encode(text, framed)) {
    result += (token < std::ssize(texts) ? texts[token] : std::to_string(token)) + "|";
  }
  return result;
}

/// BPE by its definition: merge the leftmost pair of the best rank, and look again.
std::string merge_slowly(const std::vector<std::string>& merges, std::string_view word) {
  std::string symbols = " ";
  for (const char letter : word) symbols += {letter, ' '};
  for (std::size_t rank = 0; rank < merges.size();) {
    const std::size_t at = symbols.find(" " + merges[rank] + " ");
    if (at != symbols.npos) symbols.erase(symbols.find(' ', at + 1), 1);
    rank = at == symbols.npos ? rank + 1 : 0;
  }
  std::ranges::replace(symbols, ' ', '|');
  return symbols.substr(1);
}

TokenizerRecipe with_added(std::string_view tokens, std::string_view stages = "") {
  return {.stages = fmt::format(R"({} "added_tokens": [{}],)", stages, tokens),
          .vocab = {"a", "b", " ", "."}};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(tokenizer_encoding)

BOOST_AUTO_TEST_CASE(merging_follows_the_definition_for_any_order_of_ranks) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    TokenizerRecipe recipe{.vocab = {"a", "b", "c"}};
    for (int i = 0; i < 12; ++i) {
      const std::vector<std::string> texts = recipe.texts();
      std::string merge = texts[random() % texts.size()] + " ";
      merge += texts[random() % texts.size()];
      if (std::ranges::count(recipe.merges, merge) == 0) recipe.merges.push_back(merge);
    }
    std::ranges::shuffle(recipe.merges, random);
    std::string word(random() % 100, 'a');
    for (char& letter : word) letter = "aabc"[random() % 4];
    BOOST_TEST(pieces(recipe, word) == merge_slowly(recipe.merges, word));
  }
}

BOOST_AUTO_TEST_CASE(merges_may_be_spelt_as_pairs) {
  const Tokenizer tokenizer = load_tokenizer(
      R"({"model": {"merges": [["a", " "]], "vocab": {"a ": 7, "a": 0, " ": 1}, "type": "BPE"}})");
  BOOST_TEST(tokenizer.encode("aa ", true) == (Tokens{0, 7}));
}

BOOST_AUTO_TEST_CASE(ignore_merges_takes_a_whole_word_from_the_vocabulary) {
  TokenizerRecipe recipe{.vocab = {"a", "b", "aba"}, .merges = {"a b"}};
  BOOST_TEST(pieces(recipe, "aba") == "ab|a|");
  recipe.options = R"("ignore_merges": true,)";
  BOOST_TEST(pieces(recipe, "aba") == "aba|");
  BOOST_TEST(pieces(recipe, "abaa") == "ab|a|a|");
}

BOOST_AUTO_TEST_CASE(unknown_characters_are_dropped_marked_fused_or_spelt_in_bytes) {
  const auto with = [](const char* options) {
    return pieces({.options = options, .vocab = {"a", "?", "<0xC3>", "<0xA9>"}}, "éaxyaz");
  };
  BOOST_TEST(with("") == "a|a|");
  BOOST_TEST(with(R"("unk_token": "?",)") == "?|a|?|?|a|?|");
  BOOST_TEST(with(R"("unk_token": "?", "fuse_unk": true,)") == "?|a|?|a|?|");
  BOOST_TEST(with(R"("unk_token": "?", "byte_fallback": true,)") == "<0xC3>|<0xA9>|a|?|?|a|?|");
  CHECK_FAILS(with(R"("unk_token": "<unk>",)"), "model.unk_token \"<unk>\"");
}

BOOST_AUTO_TEST_CASE(whole_pipelines_encode) {
  BOOST_TEST(pieces(byte_level_recipe(), "a  ab\né") == "a|Ġ|Ġab|Ċ|Ã|©|");
  BOOST_TEST(pieces(sentencepiece_recipe(), "ab\n<s>a", true) == "<s>|▁ab|<0x0A>|<s>|▁a|");
  BOOST_TEST(pieces(sentencepiece_recipe(), "", true) == "<s>|");
  BOOST_TEST(pieces(sentencepiece_recipe(), "") == "");
}

BOOST_AUTO_TEST_CASE(only_the_post_processor_frames_a_text) {
  TokenizerRecipe recipe{.vocab = {"a", "<s>", "</s>"},
                         .config = R"({"add_bos_token": true, "bos_token": "<s>"})"};
  recipe.stages = R"("post_processor": {"type": "Sequence", "processors": [{"type": "ByteLevel"},
      {"type": "TemplateProcessing", "special_tokens": {"end": {"ids": [2, 2]}},
       "single": [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "end"}}]}]},)";
  BOOST_TEST(pieces(recipe, "a", true) == "a|</s>|</s>|");
  BOOST_TEST(pieces(recipe, "a", false) == "a|");
}

BOOST_AUTO_TEST_CASE(the_leftmost_and_longest_added_token_wins) {
  const auto recipe = with_added(R"({"content": "ab"}, {"content": "abb."}, {"content": "ba"})");
  BOOST_TEST(pieces(recipe, "abb.abbaba") == "5|4|6|6|");
}

BOOST_AUTO_TEST_CASE(added_tokens_obey_their_flags) {
  const auto with = [](std::string_view flag) {
    return with_added(fmt::format(R"({{"content": "X", "{}": true}})", flag));
  };
  BOOST_TEST(pieces(with("lstrip"), "a \u3000X b") == "a|4| |b|");
  BOOST_TEST(pieces(with("rstrip"), "a X\n b") == "a| |4|b|");
  BOOST_TEST(pieces(with("single_word"), "X.aX.Xé.X") == "4|.|a|.|.|4|");
}

BOOST_AUTO_TEST_CASE(only_normalized_added_tokens_are_sought_in_normalized_text) {
  const auto recipe =
      with_added(R"({"content": "Ab", "normalized": true}, {"content": "Ba", "normalized": false})",
                 R"("normalizer": {"type": "Lowercase"},)");
  BOOST_TEST(pieces(recipe, "aB.Ba.BA") == "4|.|5|.|b|a|");
}

BOOST_AUTO_TEST_CASE(the_config_adds_and_redefines_tokens) {
  TokenizerRecipe recipe = with_added(R"({"content": "W"})");
  recipe.config = R"({"eos_token": {"content": "E"}, "pad_token": "X", "unk_token": null,
      "additional_special_tokens": ["Z"], "added_tokens_decoder": {
          "10": {"content": "Y"}, "5": {"content": "X"}, "4": {"content": "W", "rstrip": true}}})";
  BOOST_TEST(pieces(recipe, "W XYEZ") == "4|5|6|7|8|");
}

BOOST_AUTO_TEST_CASE(invalid_utf8_is_refused_with_its_offset) {
  const Tokenizer tokenizer = byte_level_recipe().load();
  for (const std::string fault : {"\x80", "\xC0\xAF", "\xE0\x9F\x80", "\xED\xA0\x80", "\xE2\x82",
                                  "\xF0\x8F\x80\x80", "\xF4\x90\x80\x80", "\xC3(", "\xFF"}) {
    CHECK_FAILS(tokenizer.encode("aé" + fault, false), "not valid UTF-8 at byte 3 ");
  }
}

BOOST_AUTO_TEST_CASE(threads_share_a_tokenizer) {
  const Tokenizer tokenizer = byte_level_recipe().load();
  std::string text;
  for (int i = 0; i < 20'000; ++i) text += fmt::format("ab {}<end>", i);
  const auto encode = [&] { return tokenizer.encode(text, true); };
  auto first = std::async(std::launch::async, encode);
  auto second = std::async(std::launch::async, encode);
  const Tokens expected = encode();
  BOOST_TEST((first.get() == expected && second.get() == expected));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
