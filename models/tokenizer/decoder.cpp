#include "models/tokenizer/decoder.hpp"

#include <limits>

#include "kernels/error.hpp"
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

}  // namespace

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
