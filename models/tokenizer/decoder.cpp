#include "models/tokenizer/decoder.hpp"

#include <charconv>
#include <limits>
#include <optional>

#include "kernels/error.hpp"
#include "models/tokenizer/byte_alphabet.hpp"
#include "models/tokenizer/pre_tokenizer.hpp"

namespace troupe::tokenizer {
namespace {

void separate_with_space(Draft& token) {
  if (!token.at_start) token.text.insert(0, 1, ' ');
}

Rewriter::Step read_metaspace(const Field& step) {
  const Metaspace settings(step);
  return [mark = Pattern::literal(settings.mark),
          prepended = settings.prepend != Metaspace::Prepend::never](Draft& token) {
    token.replace(mark, prepended && token.at_start ? "" : " ");
  };
}

/// The byte that a token such as `<0x0A>` stands for.
std::optional<char> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace

Decoder::Reading Decoder::read(std::string_view spelling, bool at_start) const {
  std::string edited = edits.apply({spelling, at_start}).text;
  if (bytes == Bytes::byte_level) return {read_spelling(edited), bytes};
  const auto byte = bytes == Bytes::byte_fallback ? fallback_byte(edited) : std::nullopt;
  if (byte) return {std::string(1, *byte), bytes};
  return {std::move(edited), Bytes::plain};
}

Decoder::Decoder(const Field& stage) {
  if (!stage) edits.steps.emplace_back(separate_with_space);
  bool joined = false;
  for (const Field& step : steps_of(stage, "decoders")) {
    const std::string_view type = step["type"].text();
    const auto require = [&](bool in_place, std::string_view place) {
      if (!in_place) step.refuse(fmt::format("is {}, which is supported only {}", type, place));
    };
    const bool on_tokens = !joined && bytes == Bytes::plain;
    if (type == "Metaspace") {
      require(on_tokens && edits.steps.empty(), "as the first step");
      edits.steps.push_back(read_metaspace(step));
    } else if (type == "Replace") {
      require(on_tokens, "before ByteFallback, ByteLevel and Fuse");
      edits.steps.push_back(read_replace(step));
    } else if (type == "ByteLevel" || type == "ByteFallback") {
      require(on_tokens, "once, before Fuse");
      joined = type == "ByteLevel";
      bytes = joined ? Bytes::byte_level : Bytes::byte_fallback;
    } else if (type == "Fuse") {
      joined = true;
    } else if (type == "Strip") {
      constexpr int most = std::numeric_limits<int>::max();
      require(joined && strip.empty() && step["stop"].count(most) == 0,
              "once, after Fuse or ByteLevel, with a stop of 0");
      strip = step["content"].character();
      strip_count = step["start"].count(most);
    } else {
      step["type"].refuse_unknown(
          "ByteFallback, ByteLevel, Fuse, Metaspace, Replace, Strip and Sequence");
    }
  }
}

}  // namespace troupe::tokenizer
