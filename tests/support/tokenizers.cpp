#include "tests/support/tokenizers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "models/tokenizer/byte_alphabet.hpp"
#include "tests/support/temp_folder.hpp"

namespace troupe::test {

std::vector<std::string> TokenizerRecipe::texts() const {
  std::vector<std::string> all = vocab;
  for (std::string merge : merges) {
    std::erase(merge, ' ');
    if (std::ranges::find(all, merge) == all.end()) all.push_back(merge);
  }
  return all;
}

Tokenizer TokenizerRecipe::load() const {
  std::string vocab_json;
  int id = 0;
  for (const std::string& text : texts()) {
    const char* escape = text == "\"" || text == "\\" ? "\\" : "";
    vocab_json += fmt::format(R"({}"{}{}": {})", id > 0 ? "," : "", escape, text, id);
    ++id;
  }
  std::string merges_json;
  for (const std::string& merge : merges) {
    merges_json += fmt::format(R"({}"{}")", merges_json.empty() ? "" : ",", merge);
  }
  return load_tokenizer(fmt::format(R"({{{} "model": {{{} "vocab": {{{}}}, "merges": [{}]}}}})",
                                    stages, options, vocab_json, merges_json),
                        config);
}

TokenizerRecipe byte_level_recipe() {
  TokenizerRecipe recipe{
      .stages = R"("added_tokens": [{"content": "<end>", "special": true}],
                   "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
                   "decoder": {"type": "ByteLevel"},)",
      .merges = {"a a", "Ġ Ġ", "Ċ Ċ", "1 1", "aa aa", "Ġ a", "ð Ł", "Ġa b", "Ģ ð"}};
  for (int byte = 0; byte < 256; ++byte) {
    recipe.vocab.push_back(tokenizer::spell_bytes(std::string(1, static_cast<char>(byte))));
  }
  return recipe;
}

TokenizerRecipe sentencepiece_recipe() {
  TokenizerRecipe recipe{.stages = R"(
      "added_tokens": [{"content": "<s>", "special": true}],
      "normalizer": {"type": "Sequence", "normalizers": [
          {"type": "Prepend", "prepend": "▁"},
          {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
      "post_processor": {"type": "TemplateProcessing",
          "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
          "special_tokens": {"<s>": {"ids": [256]}}},
      "decoder": {"type": "Sequence", "decoders": [
          {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
          {"type": "ByteFallback"}, {"type": "Fuse"},
          {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},)",
                         .options = R"("byte_fallback": true,)",
                         .merges = {"▁ a", "a a", "▁ ▁", "aa aa", "▁a b"}};
  for (int byte = 0; byte < 256; ++byte) recipe.vocab.push_back(fmt::format("<0x{:02X}>", byte));
  recipe.vocab.insert(recipe.vocab.end(), {"<s>", "▁", "a", "b"});
  return recipe;
}

Tokenizer load_tokenizer(std::string_view description, std::string_view config) {
  const TempFolder folder;
  folder.write("tokenizer.json", description);
  folder.write("tokenizer_config.json", config);
  return Tokenizer(folder.path());
}

}  // namespace troupe::test
