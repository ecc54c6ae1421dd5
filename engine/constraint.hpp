#pragma once

#include <memory>

#include "engine/step.hpp"

namespace troupe {

/// A point in a language that an answer must stay within. It never changes, so requests and guesses
/// can share it. One thread uses it at a time, and neither call throws.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// The tokens that may come next, over the model's whole vocabulary. There is at least one, and
  /// end tokens are among them only where the answer is complete.
  virtual TokenMask allowed() const = 0;

  /// The point after an allowed token.
  virtual std::shared_ptr<const Constraint> after(Token token) const = 0;
};

}  // namespace troupe
