#include "models/jinja/loop.hpp"

#include <utility>

#include "kernels/error.hpp"
#include "models/jinja/builtins/builtins.hpp"
#include "models/jinja/values/print.hpp"

namespace troupe::jinja {
namespace {

Value cycle(const Value& index, Arguments& arguments) {
  const Items& choices = arguments.positional;
  if (choices.empty()) fail("loop.cycle needs at least one value");
  return choices[index.integer() % choices.size()];
}

// Remembers printed values, since holding the values could tie the loop to itself.
struct Changed : Native {
  Value call(Arguments& arguments) override {
    Text seen = repr(arguments.positional);
    return std::exchange(last, seen) != seen;
  }

  Text last;
};

}  // namespace

Loop::Loop(const Value& iterable, int level, const std::shared_ptr<const Hooks>& hooks)
    : source_(iterable), hooks_(hooks), filtered_(hooks->condition), level_(level) {
  hold(iterable);
}

std::optional<Value> Loop::item(std::size_t index) {
  const std::span<const Value> items = source_.items();
  if (!filtered_) return index < items.size() ? std::optional(items[index]) : std::nullopt;
  const auto hooks = hooks_.lock();
  while (hooks && accepted_.size() <= index && tested_ < items.size()) {
    const Value& candidate = items[tested_++];
    if (hooks->condition(candidate)) accepted_.push_back(candidate);
  }
  return index < accepted_.size() ? std::optional(accepted_[index]) : std::nullopt;
}

std::size_t Loop::size() {
  item(source_.items().size());
  return filtered_ ? accepted_.size() : source_.items().size();
}

std::optional<Value> Loop::advance() {
  std::optional<Value> next = item(position_);
  if (next) ++position_;
  return next;
}

std::optional<Value> Loop::attribute(const Value& name) {
  const std::string_view wanted = name.text();
  if (wanted == "index0") return position_ - 1;
  if (wanted == "index") return position_;
  if (wanted == "first") return position_ == 1;
  if (wanted == "last") return !item(position_);
  if (wanted == "length") return size();
  if (wanted == "revindex0") return size() - position_;
  if (wanted == "revindex") return size() - position_ + 1;
  if (wanted == "previtem" && position_ > 1) return item(position_ - 2);
  if (wanted == "nextitem") return item(position_);
  if (wanted == "depth0") return level_;
  if (wanted == "depth") return level_ + 1;
  if (wanted == "cycle") return bound(cycle, position_ - 1);
  if (wanted != "changed") return std::nullopt;
  if (changed_.is(Kind::undefined)) changed_ = make<Changed>();
  return changed_;
}

Value Loop::call(Arguments& arguments) {
  const auto hooks = hooks_.lock();
  if (!hooks || !hooks->recurse) fail("only a running loop marked 'recursive' can be called");
  return hooks->recurse(arguments.bind({{"iterable"}})[0]);
}

}  // namespace troupe::jinja
