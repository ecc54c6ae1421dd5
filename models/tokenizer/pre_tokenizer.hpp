#pragma once

#include <functional>
#include <vector>

#include "models/tokenizer/rewriter.hpp"

namespace troupe::tokenizer {

using PieceSink = std::function<void(Piece)>;

/// Cuts normalized text into the words that the model encodes one by one.
class PreTokenizer {
 public:
  /// Takes a piece that is not empty, and passes on pieces that are not empty.
  using Step = std::function<void(Piece, const PieceSink&)>;

  /// Reads the `pre_tokenizer` of `tokenizer.json`.
  explicit PreTokenizer(const Field& stage);

  /// A sink for pieces that are not empty, which passes their words on to `words`.
  PieceSink feeding(PieceSink words) const;

 private:
  void add(const Field& step);
  void add_byte_level(const Field& step);
  void add_metaspace(const Field& step);

  std::vector<Step> steps_;
};

/// The settings that the Metaspace pre-tokenizer and decoder share.
struct Metaspace {
  enum class Prepend { always, first, never };

  explicit Metaspace(const Field& step);

  /// What stands for a space.
  std::string mark;
  /// Which pieces get a leading mark.
  Prepend prepend = Prepend::always;
};

}  // namespace troupe::tokenizer
