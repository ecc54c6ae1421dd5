#pragma once

#include <functional>

#include "models/jinja/values/operators.hpp"

namespace troupe::jinja {

/// The `loop` variable, which also drives its `for`.
class Loop : public Native {
 public:
  /// What a loop needs from the interpreter. A `loop` that outlives its `for` has neither.
  struct Hooks {
    std::function<bool(const Value& item)> condition;
    std::function<Value(const Value& iterable)> recurse;
  };

  Loop(const Value& iterable, int level, const std::shared_ptr<const Hooks>& hooks);

  /// Moves to the next item that meets the condition.
  std::optional<Value> advance();

  std::string_view type_name() const override { return "loop"; }
  std::optional<Value> attribute(const Value& name) override;
  Value call(Arguments& arguments) override;

 private:
  /// Tests items only as far as needed, because the loop's body may change what the test says.
  std::optional<Value> item(std::size_t index);
  std::size_t size();

  Iteration source_;
  std::weak_ptr<const Hooks> hooks_;
  bool filtered_;
  Items accepted_;
  std::size_t tested_ = 0;
  /// Counts from 1.
  std::size_t position_ = 0;
  int level_;
  /// `loop.changed`, made on first use.
  Value changed_;
};

}  // namespace troupe::jinja
