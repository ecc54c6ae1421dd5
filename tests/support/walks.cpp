#include "tests/support/walks.hpp"

#include <nlohmann/json.hpp>

#include "engine/batching/steerer.hpp"
#include "kernels/error.hpp"
#include "models/tokenizer/byte_alphabet.hpp"
#include "tests/support/tokenizers.hpp"

namespace troupe::test {

Tokenizer json_tokenizer(bool is_sentencepiece) {
  std::vector<std::string> texts{"{\"",
                                 "\":",
                                 "\": ",
                                 "\",",
                                 "\", \"",
                                 "\"}",
                                 "\"]",
                                 "\":\"",
                                 "},",
                                 "}}",
                                 "]}",
                                 "[]",
                                 "{}",
                                 "\"},{\"",
                                 " \"",
                                 " {",
                                 "\n  ",
                                 ",\n",
                                 "    ",
                                 "\\n",
                                 "\\\"",
                                 "\\u00",
                                 "a\\",
                                 "true",
                                 "null",
                                 "name",
                                 "ab",
                                 "abc",
                                 " the",
                                 "10",
                                 "00",
                                 "123",
                                 "0.",
                                 "-1",
                                 ".5",
                                 "1,",
                                 "é",
                                 "東京",
                                 "😀",
                                 "<think>",
                                 "<tool_call>",
                                 "</tool_call>",
                                 ">\n",
                                 std::string(32, 'a'),
                                 std::string(33, 'a')};
  if (!is_sentencepiece)
    texts.insert(texts.end(),
                 {"\xE6\x9D", "\xB1\"", "a\xF0\x9F", "\x98\x80", "\xED\xA0", "\xC0\x80"});
  const TokenizerRecipe recipe = is_sentencepiece ? sentencepiece_recipe() : byte_level_recipe();
  Json description =
      Json::parse("{" + recipe.stages + R"("model": {"merges": [], "byte_fallback": true}})");
  Json& vocab = description["model"]["vocab"];
  for (const std::string& text : recipe.vocab) vocab.emplace(text, vocab.size());
  for (std::string text : texts) {
    for (auto at = text.find(' '); is_sentencepiece && at != text.npos; at = text.find(' '))
      text.replace(at, 1, "▁");
    vocab.emplace(is_sentencepiece ? text : tokenizer::spell_bytes(text), vocab.size());
  }
  description["added_tokens"] = Json::array();
  for (const char* text : {"<end>", "<pad>", "</think>", "[TOOL_CALLS]", "<|python_tag|>"})
    description["added_tokens"].push_back({{"content", text}, {"special", true}});
  return load_tokenizer(description.dump());
}

Walker::Walker(const Tokenizer& given, std::size_t size, std::string_view end_text)
    : tokenizer(given),
      end(given.encode(end_text, false).back()),
      compiler(given, size, {&end, 1}) {
  for (Token token = 0; token < static_cast<Token>(size); ++token) {
    const std::string& text = bytes.emplace_back(tokenizer.bytes(token));
    all_.push_back(token);
    if (text.size() == 1 && static_cast<unsigned char>(text[0]) < 0x80) ascii_.push_back(token);
    if (token == end || text == "\"" || text == "]" || text == "}" || text == "@" ||
        text == "</think>")
      closers_.push_back(token);
  }
}

Token Walker::choose(const TokenMask& mask, std::size_t step) {
  const bool closes = random_() % 200 < 20 + std::min<std::size_t>(step, 160);
  const std::vector<Token>* usual = random_() % 2 == 0 ? &ascii_ : &all_;
  const std::array<const std::vector<Token>*, 3> preferences{closes ? &closers_ : usual, usual,
                                                             &all_};
  for (const auto* among : preferences) {
    std::vector<Token> choices = *among;
    std::erase_if(choices, [&](Token token) { return !allows(mask, token); });
    if (!choices.empty()) return choices[random_() % choices.size()];
  }
  fail("no token is allowed");
}

std::optional<std::string> Walker::walk(std::shared_ptr<const Constraint> point,
                                        std::size_t steps) {
  std::string text;
  for (std::size_t step = 0; step < steps; ++step) {
    const Token token = choose(point->allowed(), step);
    if (token == end) return text;
    text += bytes[token];
    point = point->after(token);
  }
  return std::nullopt;
}

bool Walker::accepts(std::shared_ptr<const Constraint> point, std::string_view text) {
  while (!text.empty()) {
    std::vector<Token> choices;
    for (const Token token : all_) {
      const std::string& own = bytes[token];
      if (!own.empty() && own[0] == text[0] && text.starts_with(own)) choices.push_back(token);
    }
    const Token token = choices.at(random_() % choices.size());
    if (!allows(point->allowed(), token)) return false;
    point = point->after(token);
    text.remove_prefix(bytes[token].size());
  }
  return allows(point->allowed(), end);
}

}  // namespace troupe::test
