#include "models/tokenizer/detokenizer.hpp"

#include <algorithm>
#include <utility>

#include "models/tokenizer/pipeline.hpp"

namespace troupe {
namespace {

using tokenizer::Character;
using Bytes = tokenizer::Decoder::Bytes;

constexpr std::string_view replacement = "\uFFFD";

}  // namespace

struct Detokenizer::State {
  void push(Token token) {
    const std::string_view text = pipeline->spelling(token);
    if (text.empty()) return;
    if (pipeline->is_special(token) && std::ranges::find(shown, text) == shown.end()) return;
    const auto [bytes, form] = pipeline->decoder.read(text, std::exchange(at_start, false));
    if (form == Bytes::byte_fallback) {
      push_fallback_byte(bytes.front());
    } else if (form == Bytes::byte_level) {
      push_bytes(bytes);
    } else {
      end_bytes();
      emit(bytes);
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
  std::vector<std::string> shown;
  bool at_start;
  int to_strip;
  /// The first bytes of a character.
  std::string held;
  bool run_is_broken = false;
  std::string output;
};

Detokenizer::Detokenizer(const Tokenizer& tokenizer, std::span<const Token> preceding,
                         std::span<const std::string_view> shown)
    : state_(std::make_unique<State>(
          State{.pipeline = tokenizer.pipeline_,
                .shown = {shown.begin(), shown.end()},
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
