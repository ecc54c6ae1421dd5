#include "models/tokenizer/pre_tokenizer.hpp"

#include <algorithm>

#include "models/tokenizer/byte_alphabet.hpp"

namespace troupe::tokenizer {
namespace {

constexpr std::string_view gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view words_or_symbols = R"([\w\x{200C}\x{200D}]+|[^\w\x{200C}\x{200D}\s]+)";
constexpr std::string_view punctuation = R"([\p{P}!-/:-@\[-`{-~])";

/// What becomes of a delimiter.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Behavior read_behavior(const Field& field) {
  const std::string_view name = field.text_or("Isolated");
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  field.refuse_unknown("Removed, Isolated, MergedWithPrevious, MergedWithNext and Contiguous");
}

/// Whether two neighbouring parts stay in one piece, given which of them are delimiters.
bool stay_together(Behavior behavior, bool left, bool right) {
  switch (behavior) {
    case Behavior::merged_with_previous: return !left && right;
    case Behavior::merged_with_next: return left && !right;
    case Behavior::contiguous: return left == right;
    default: return false;
  }
}

/// Splits at the matches of a pattern or, if `invert`, at the gaps between them.
PreTokenizer::Step split(const Pattern& pattern, Behavior behavior, bool invert = false) {
  return [=](Piece piece, const PieceSink& sink) {
    std::string_view held = piece.text.substr(0, 0);
    bool after_delimiter = false;
    const auto release = [&] {
      if (held.empty() || (behavior == Behavior::removed && after_delimiter)) return;
      sink({held, piece.at_start && held.data() == piece.text.data()});
    };
    pattern.segment(piece.text, [&](std::string_view part, bool is_match) {
      const bool is_delimiter = is_match != invert;
      if (stay_together(behavior, after_delimiter, is_delimiter)) {
        held = {held.data(), held.size() + part.size()};
      } else {
        release();
        held = part;
      }
      after_delimiter = is_delimiter;
    });
    release();
  };
}

}  // namespace

Metaspace::Metaspace(const Field& step) : mark(step["replacement"].character()) {
  const Field field = step["prepend_scheme"];
  const std::string_view scheme = field.text_or("always");
  if (scheme == "never" || !step["add_prefix_space"].flag_or(true)) {
    prepend = Prepend::never;
  } else if (scheme == "first") {
    prepend = Prepend::first;
  } else if (scheme != "always") {
    field.refuse_unknown("always, first and never");
  }
}

PreTokenizer::PreTokenizer(const Field& stage) {
  int respellings = 0;
  for (const Field& step : steps_of(stage, "pretokenizers")) {
    // Each one can double the text.
    if (step["type"].text() == "ByteLevel" && ++respellings > 1) step.refuse("repeats ByteLevel");
    add(step);
  }
}

void PreTokenizer::add(const Field& step) {
  const std::string_view type = step["type"].text();
  if (type == "ByteLevel") {
    add_byte_level(step);
  } else if (type == "Metaspace") {
    add_metaspace(step);
  } else if (type == "Split") {
    steps_.push_back(split(Pattern::read(step["pattern"]), read_behavior(step["behavior"]),
                           step["invert"].flag_or(false)));
  } else if (type == "Digits") {
    const bool individual = step["individual_digits"].flag_or(false);
    steps_.push_back(split(Pattern::regex(individual ? "\\p{N}" : "\\p{N}+"), Behavior::isolated));
  } else if (type == "Punctuation") {
    steps_.push_back(split(Pattern::regex(punctuation), read_behavior(step["behavior"])));
  } else if (type == "Whitespace") {
    steps_.push_back(split(Pattern::regex(words_or_symbols), Behavior::removed, true));
  } else if (type == "WhitespaceSplit") {
    steps_.push_back(split(Pattern::regex("\\s+"), Behavior::removed));
  } else {
    step["type"].refuse_unknown(
        "ByteLevel, Digits, Metaspace, Punctuation, Split, Whitespace, WhitespaceSplit and "
        "Sequence");
  }
}

void PreTokenizer::add_byte_level(const Field& step) {
  if (step["add_prefix_space"].flag_or(true)) {
    steps_.emplace_back([](Piece piece, const PieceSink& sink) {
      const std::string_view space = piece.text.starts_with(' ') ? "" : " ";
      sink({std::string(space).append(piece.text), piece.at_start});
    });
  }
  if (step["use_regex"].flag_or(true)) {
    steps_.push_back(split(Pattern::regex(gpt2_words), Behavior::isolated));
  }
  steps_.emplace_back([](Piece piece, const PieceSink& sink) {
    sink({spell_bytes(piece.text), piece.at_start});
  });
}

void PreTokenizer::add_metaspace(const Field& step) {
  const Metaspace settings(step);
  steps_.emplace_back([settings](Piece piece, const PieceSink& sink) {
    const bool wants_mark = settings.prepend == Metaspace::Prepend::always ||
                            (settings.prepend == Metaspace::Prepend::first && piece.at_start);
    const bool has_mark = piece.text.starts_with(' ') || piece.text.starts_with(settings.mark);
    std::string marked = wants_mark && !has_mark ? settings.mark : "";
    for (const char byte : piece.text) byte == ' ' ? marked += settings.mark : marked += byte;
    sink({marked, piece.at_start});
  });
  if (step["split"].flag_or(true)) {
    steps_.push_back(split(Pattern::literal(settings.mark), Behavior::merged_with_next));
  }
}

PieceSink PreTokenizer::feeding(PieceSink words) const {
  std::for_each(steps_.rbegin(), steps_.rend(), [&](const Step& step) {
    words = [&step, next = std::move(words)](Piece piece) { step(piece, next); };
  });
  return words;
}

}  // namespace troupe::tokenizer
