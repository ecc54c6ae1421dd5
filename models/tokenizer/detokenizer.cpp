#include "models/tokenizer/detokenizer.hpp"

#include <charconv>
#include <utility>

#include "models/tokenizer/byte_alphabet.hpp"
#include "models/tokenizer/pipeline.hpp"

namespace troupe {
namespace {

using tokenizer::Character;
using Bytes = tokenizer::Decoder::Bytes;

constexpr std::string_view replacement = "\uFFFD";

/// The byte that a token such as `<0x0A>` stands for.
std::optional<char> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace

struct Detokenizer::State {
  /// The text of a token in the vocabulary's spelling. It is empty if the token gives none.
  std::string_view spelling(Token token) const {
    const auto added = pipeline->added.find(token);
    if (added == pipeline->added.end()) return pipeline->vocabulary.text(token);
    return added->second.special ? std::string_view() : added->second.content;
  }

  void push(Token token) {
    const std::string_view text = spelling(token);
    if (text.empty()) return;
    const tokenizer::Decoder& decoder = pipeline->decoder;
    const std::string edited = decoder.edits.apply({text, std::exchange(at_start, false)}).text;
    const auto byte = decoder.bytes == Bytes::byte_fallback ? fallback_byte(edited) : std::nullopt;
    if (byte) {
      push_fallback_byte(*byte);
    } else if (decoder.bytes == Bytes::byte_level) {
      push_bytes(tokenizer::read_spelling(edited));
    } else {
      end_bytes();
      emit(edited);
    }
  }

  /// Emits the characters that are complete, and one U+FFFD for each that is broken.
  void push_bytes(std::string_view bytes) {
    held += bytes;
    std::string_view rest = held;
    while (!rest.empty()) {
      const Character character = tokenizer::first_character(rest);
      if (character.form == Character::unfinished) break;
      emit(character.form == Character::whole ? rest.substr(0, character.size) : replacement);
      rest.remove_prefix(character.size);
    }
    held.erase(0, held.size() - rest.size());
  }

  /// From a fault to the end of a run of byte tokens, each gives U+FFFD. The reference also spoils
  /// the run's earlier characters, but waiting to learn that would hold back every line break.
  void push_fallback_byte(char byte) {
    held += byte;
    const Character::Form form = tokenizer::first_character(held).form;
    if (run_is_broken || form == Character::invalid) {
      end_bytes();
      run_is_broken = true;
    } else if (form == Character::whole) {
      emit(std::exchange(held, {}));
    }
  }

  /// Gives up on the character that is being held.
  void end_bytes() {
    const bool per_byte = pipeline->decoder.bytes == Bytes::byte_fallback;
    for (std::size_t i = 0; i < held.size() && (per_byte || i == 0); ++i) emit(replacement);
    held.clear();
    run_is_broken = false;
  }

  void emit(std::string_view text) {
    const std::string& strip = pipeline->decoder.strip;
    for (; to_strip > 0 && text.starts_with(strip); --to_strip) text.remove_prefix(strip.size());
    if (!text.empty()) to_strip = 0;
    output += text;
  }

  std::shared_ptr<const tokenizer::Pipeline> pipeline;
  bool at_start;
  int to_strip;
  /// The first bytes of a character.
  std::string held;
  bool run_is_broken = false;
  std::string output;
};

Detokenizer::Detokenizer(const Tokenizer& tokenizer, std::span<const Token> preceding)
    : state_(std::make_unique<State>(
          State{.pipeline = tokenizer.pipeline_,
                .at_start = preceding.empty(),
                .to_strip = preceding.empty() ? tokenizer.pipeline_->decoder.strip_count : 0})) {
  // They may end inside a character.
  for (const Token token : preceding) push(token);
}

Detokenizer::Detokenizer(Detokenizer&&) noexcept = default;
Detokenizer& Detokenizer::operator=(Detokenizer&&) noexcept = default;
Detokenizer::~Detokenizer() = default;

std::string Detokenizer::push(Token token) {
  state_->push(token);
  return std::exchange(state_->output, {});
}

std::string Detokenizer::finish() {
  state_->end_bytes();
  return std::exchange(state_->output, {});
}

}  // namespace troupe
