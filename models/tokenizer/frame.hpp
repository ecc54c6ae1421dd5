#pragma once

#include <vector>

#include "kernels/token.hpp"
#include "models/tokenizer/field.hpp"

namespace troupe::tokenizer {

/// The special tokens that go around a text.
struct Frame {
  std::vector<Token> before;
  std::vector<Token> after;
};

/// Reads the `post_processor` of `tokenizer.json`.
Frame read_frame(const Field& stage);

}  // namespace troupe::tokenizer
