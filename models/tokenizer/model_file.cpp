#include "models/tokenizer/model_file.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "kernels/error.hpp"
#include "kernels/printable.hpp"
#include "models/files/mapped_file.hpp"
#include "models/meta/chat_formats.hpp"
#include "models/meta/params.hpp"
#include "models/tokenizer/piece_list.hpp"
#include "models/tokenizer/utf8.hpp"

namespace troupe::tokenizer {
namespace {

namespace fs = std::filesystem;
using Role = PieceList::Role;

constexpr std::size_t max_file_bytes = 32 << 20;
/// Finding a piece's merges takes time in the square of its length.
constexpr std::size_t max_piece_bytes = 1024;
constexpr std::size_t max_merge_bytes = 128 << 20;

PieceList read_pieces(std::string_view contents, const std::string& file, Json& description) {
  if (contents.size() > max_file_bytes) fail("{} is over {} MiB", file, max_file_bytes >> 20);
  PieceList pieces =
      (is_tiktoken(contents) ? read_tiktoken : read_sentencepiece)(contents, file, description);
  const auto count = std::ssize(pieces.entries);
  if (count > max_token) fail("{} has more than {} pieces", file, max_token);
  if (pieces.ends.begin >= count || (!pieces.ends.ends.empty() && pieces.ends.ends[0] >= count))
    fail("{} lacks the piece that starts or ends a text", file);
  for (const PieceList::Entry& entry : pieces.entries) {
    if (entry.text.empty() || entry.text.size() > max_piece_bytes)
      fail("{} has a piece that is empty or over {} bytes long", file, max_piece_bytes);
    try {
      require_utf8(entry.text);
    } catch (const Error&) {
      fail("{} has a piece that is not valid UTF-8", file);
    }
  }
  return pieces;
}

/// Whoever needs the tokenizer itself fails with the cause, so most others need not warn.
std::optional<PieceList> try_reading(const fs::path& folder, bool warns = false) {
  const std::optional<fs::path> file = find_model_file(folder);
  if (!file) return std::nullopt;
  try {
    Json description;
    return read_pieces(MappedFile(*file).text(), file->string(), description);
  } catch (const Error& error) {
    if (warns) warn(printable(fmt::format("going on with token ids alone: {}", error.what())));
    return std::nullopt;
  }
}

void derive_merges(const PieceList& pieces, const std::string& file, Tables& tables) {
  const auto is_word = [&](std::string_view text) {
    const Token token = tables.vocabulary.find(text);
    return token != no_token && pieces.entries[token].role == Role::word;
  };
  std::vector<const PieceList::Entry*> words;
  for (const PieceList::Entry& entry : pieces.entries) {
    if (entry.role == Role::word) words.push_back(&entry);
  }
  // An exported list cannot tie. Longer pieces first come closest to the leftmost of equals.
  std::ranges::stable_sort(words, std::greater{}, [](const PieceList::Entry* word) {
    return std::pair(word->score, word->text.size());
  });
  MergeList& merges = tables.merges;
  std::uint32_t rank = 0;
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (index > 0 && words[index]->score != words[index - 1]->score) ++rank;
    const std::string_view text = words[index]->text;
    for (std::size_t cut = text.size() - 1; cut > 0; --cut) {
      if (!is_word(text.substr(0, cut)) || !is_word(text.substr(cut))) continue;
      merges.add_half(text.substr(0, cut));
      merges.add_half(text.substr(cut));
      merges.ranks.push_back(rank);
    }
    if (merges.ranks.size() > max_token || merges.texts.size() > max_merge_bytes)
      fail("{}: its pieces can merge in too many ways", file);
  }
}

Json added_token(Token id, const std::string& text, bool is_special) {
  return {{"id", id},
          {"content", text},
          {"special", is_special},
          {"normalized", false},
          {"single_word", false},
          {"lstrip", false},
          {"rstrip", false}};
}

Json leading_token(std::uint32_t id, const std::string& text) {
  const Json token = {{"SpecialToken", {{"id", text}, {"type_id", 0}}}};
  const auto sequence = [](const char* name) {
    return Json{{"Sequence", {{"id", name}, {"type_id", 0}}}};
  };
  return {{"type", "TemplateProcessing"},
          {"single", {token, sequence("A")}},
          {"pair", {token, sequence("A"), token, sequence("B")}},
          {"special_tokens", {{text, {{"id", text}, {"ids", {id}}, {"tokens", {text}}}}}}};
}

}  // namespace

std::optional<fs::path> find_model_file(const fs::path& folder) {
  constexpr const char* name = "tokenizer.model";
  if (fs::exists(folder / name)) return folder / name;
  if (fs::exists(folder / params_file) && fs::exists(folder / ".." / name))
    return folder / ".." / name;
  return std::nullopt;
}

bool has_usable_model(const fs::path& folder) {
  return try_reading(folder, true).has_value();
}

bool has_tiktoken_model(const fs::path& folder) {
  const std::optional<fs::path> file = find_model_file(folder);
  return file && is_tiktoken(MappedFile(*file).text().substr(0, max_file_bytes));
}

std::optional<Ends> read_ends(const fs::path& folder) {
  const std::optional<PieceList> pieces = try_reading(folder);
  return pieces ? std::optional(pieces->ends) : std::nullopt;
}

Json translate_model(std::string_view contents, const std::string& file, Tables& tables) {
  Json description = {{"version", "1.0"}, {"added_tokens", Json::array()}};
  const PieceList pieces = read_pieces(contents, file, description);
  for (Token id = 0; id < std::ssize(pieces.entries); ++id) {
    const PieceList::Entry& entry = pieces.entries[id];
    if (!tables.vocabulary.add(entry.text, id))
      fail("{} repeats the piece \"{:.80}\"", file, entry.text);
    if (entry.role == Role::special)
      description["added_tokens"].push_back(added_token(id, entry.text, true));
    if (entry.role == Role::frozen) tables.frozen.push_back(id);
  }
  derive_merges(pieces, file, tables);
  description["model"].update(
      {{"type", "BPE"}, {"vocab", Json::object()}, {"merges", Json::array()}});
  if (const Token begin = pieces.ends.begin; begin != no_token)
    description["post_processor"] = leading_token(begin, pieces.entries[begin].text);
  return description;
}

Json meta_tokenizer_config(const fs::path& folder) {
  Json config = Json::object();
  const auto pieces = fs::exists(folder / params_file) ? try_reading(folder) : std::nullopt;
  if (!pieces) return config;
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  config["chat_template"] = has_tiktoken_model(folder) ? llama3_chat_format : llama2_chat_format;
  const auto& [begin, ends] = pieces->ends;
  if (begin != no_token) config["bos_token"] = pieces->entries[begin].text;
  if (!ends.empty()) config["eos_token"] = pieces->entries[ends.back()].text;
  return config;
}

std::string export_model(const fs::path& file) {
  Tables tables;
  Json description = translate_model(MappedFile(file).text(), file.string(), tables);
  for (const Token id : tables.frozen)
    description["added_tokens"].push_back(
        added_token(id, std::string(tables.vocabulary.text(id)), false));
  Json& model = description["model"];
  for (Token id = 0; id < tables.vocabulary.end(); ++id)
    model["vocab"][std::string(tables.vocabulary.text(id))] = id;
  const MergeList& merges = tables.merges;
  const auto half = [&](std::size_t index) {
    return merges.texts.substr(merges.bounds[index],
                               merges.bounds[index + 1] - merges.bounds[index]);
  };
  for (std::size_t index = 0; index < merges.ranks.size(); ++index)
    model["merges"].push_back(Json::array({half(2 * index), half(2 * index + 1)}));
  return description.dump() + '\n';
}

}  // namespace troupe::tokenizer
