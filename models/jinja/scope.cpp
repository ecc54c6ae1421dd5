#include "models/jinja/scope.hpp"

namespace troupe::jinja {

std::size_t Scope::position(std::string_view name) const {
  std::size_t at = 0;
  while (at < variables_.size() && variables_[at].first != name) ++at;
  spend_on_bytes(at * name.size() / 2);
  return at;
}

const Value* Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope; scope = scope->parent_) {
    const std::size_t at = scope->position(name);
    if (at < scope->variables_.size()) return &scope->variables_[at].second;
  }
  return nullptr;
}

void Scope::set(std::string_view name, Value value) {
  if (const std::size_t at = position(name); at < variables_.size()) {
    variables_[at].second = std::move(value);
  } else {
    variables_.emplace_back(name, std::move(value));
  }
}

std::weak_ptr<const Scope> Scope::watch() {
  if (!self_)
    self_.reset(
        this, [](const Scope*) {}, Metered<char>());
  return self_;
}

}  // namespace troupe::jinja
