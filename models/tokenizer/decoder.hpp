#pragma once

#include "models/tokenizer/rewriter.hpp"

namespace troupe::tokenizer {

/// The `decoder` of `tokenizer.json`, in the three parts that let it run on a stream.
struct Decoder {
  /// How a token's text stands for bytes.
  enum class Bytes { plain, byte_level, byte_fallback };

  /// A token's bytes, and how it stood for them.
  struct Reading {
    std::string bytes;
    Bytes form;
  };

  explicit Decoder(const Field& stage);

  Reading read(std::string_view spelling, bool at_start) const;

  /// First, edits to each token. A piece is `at_start` if it is the text's first token.
  Rewriter edits;
  /// Then the tokens are read as bytes and joined.
  Bytes bytes = Bytes::plain;
  /// Last, up to `strip_count` of this character are taken off the start of the text.
  std::string strip;
  int strip_count = 0;
};

}  // namespace troupe::tokenizer
