#include <random>

#include "models/tokenizer/detokenizer.hpp"
#include "models/tokenizer/utf8.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/tokenizers.hpp"

namespace troupe::test {
namespace {

using Tokens = std::vector<Token>;

/// Each result of a stream, joined by `separator`. Throws if one of them is not valid UTF-8.
std::string stream(const Tokenizer& tokenizer, const Tokens& tokens, const Tokens& preceding = {},
                   std::string_view separator = "|") {
  Detokenizer detokenizer(tokenizer, preceding);
  std::string text;
  for (const Token token : tokens) {
    const std::string part = detokenizer.push(token);
    tokenizer::require_utf8(part);
    text.append(part).append(separator);
  }
  return text + detokenizer.finish();
}

struct Families {
  Tokenizer byte_level = byte_level_recipe().load();
  Tokenizer sentencepiece = sentencepiece_recipe().load();

  std::vector<Tokenizer> both() const { return {byte_level, sentencepiece}; }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tokenizer_streaming, Families)

BOOST_AUTO_TEST_CASE(a_character_comes_out_with_its_last_byte) {
  for (const Tokenizer& tokenizer : both()) {
    BOOST_TEST(stream(tokenizer, {'\n', 0xF0, 0x9F, 0x98, 0x80, 'x'}) == "\n||||😀|x|");
    BOOST_TEST(stream(tokenizer, {0x82, 0xAC}, {'x', 0xE2}) == "|€|");
  }
}

BOOST_AUTO_TEST_CASE(broken_characters_are_replaced_in_each_family_s_way) {
  BOOST_TEST(stream(byte_level, {0xE2, 0x82, 'x', 0xFF, 0xF0, 0x9F}) == "||�x|�|||�");
  const Token a = sentencepiece.encode("ba", false).back();
  BOOST_TEST(stream(sentencepiece, {0xE2, 0x82, 'x', 'y', a, 0xF0, 0x9F}) == "||���|�|a|||��");
}

BOOST_AUTO_TEST_CASE(special_tokens_and_stray_ids_give_nothing) {
  const Token end = byte_level.encode("<end>", false).front();
  BOOST_TEST(stream(byte_level, {0xC3, end, -1, 1 << 30, 0xA9}) == "||||é|");
}

BOOST_AUTO_TEST_CASE(other_added_tokens_give_their_text) {
  TokenizerRecipe recipe = byte_level_recipe();
  recipe.config = R"({"added_tokens_decoder": {"999": {"content": "<tool é>"}}})";
  const Tokenizer tokenizer = recipe.load();
  BOOST_TEST(stream(tokenizer, tokenizer.encode("<tool é>", false)) == "<tool é>|");
}

BOOST_AUTO_TEST_CASE(only_the_start_of_a_text_loses_its_leading_space) {
  const Tokens tokens = sentencepiece.encode("ab a", true);
  BOOST_TEST(stream(sentencepiece, tokens) == "|ab| a|");
  BOOST_TEST(stream(sentencepiece, tokens, {'x'}) == "| ab| a|");

  TokenizerRecipe recipe{.stages = R"("decoder": {"type": "Metaspace", "replacement": "_"},)",
                         .vocab = {"_a"}};
  BOOST_TEST(stream(recipe.load(), {0, 0}) == "a| a|");
  BOOST_TEST(stream(recipe.load(), {0}, {0}) == " a|");
  recipe.stages = "";
  BOOST_TEST(stream(recipe.load(), {0, 0}) == "_a| _a|");
}

BOOST_AUTO_TEST_CASE(random_text_survives_a_round_trip) {
  std::mt19937 random(2);
  for (int round = 0; round < 500; ++round) {
    std::string text;
    for (int i = 0; i < round % 40; ++i) {
      const char32_t rare = random() % 2 == 0 ? random() % 0x2000 : 0xE000 + random() % 0x100000;
      tokenizer::append_character(text, random() % 3 == 0 ? rare : U"aab  \n1😀"[random() % 8]);
    }
    for (const Tokenizer& tokenizer : both()) {
      BOOST_TEST(stream(tokenizer, tokenizer.encode(text, true), {}, "") == text);
    }
  }
}

BOOST_AUTO_TEST_CASE(random_tokens_give_valid_utf8_wherever_the_stream_resumes) {
  std::mt19937 random(3);
  for (int round = 0; round < 500; ++round) {
    Tokens tokens(20);
    for (Token& token : tokens) token = static_cast<Token>(0x70 + random() % 160);
    const Tokens head(tokens.begin(), tokens.begin() + 1 + round % 19);
    const Tokens tail(tokens.begin() + std::ssize(head), tokens.end());
    for (const Tokenizer& tokenizer : both()) {
      BOOST_TEST(stream(tokenizer, tokens, {'x'}).ends_with("|" + stream(tokenizer, tail, head)));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_megabyte_of_one_character_survives_a_round_trip) {
  for (const std::string_view character : {"a", " ", "😀"}) {
    std::string text;
    while (text.size() < 1 << 20) text += character;
    for (const Tokenizer& tokenizer : both()) {
      BOOST_TEST((stream(tokenizer, tokenizer.encode(text, true), {}, "") == text));
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
