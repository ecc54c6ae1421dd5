#pragma once

#include "models/jinja/values/value.hpp"

namespace troupe::jinja {

/// The variables of one block. Scopes live on the stack, so a macro and its scope form no cycle.
class Scope {
 public:
  explicit Scope(const Scope* parent) : parent_(parent) {}
  Scope(const Scope&) = delete;

  /// Searches this scope and then those around it.
  const Value* find(std::string_view name) const;
  /// `name` must outlive the scope.
  void set(std::string_view name, Value value);
  void clear() { variables_.clear(); }

  /// A reference that expires with the scope.
  std::weak_ptr<const Scope> watch();

 private:
  std::size_t position(std::string_view name) const;

  const Scope* parent_;
  Vector<std::pair<std::string_view, Value>> variables_;
  std::shared_ptr<const Scope> self_;
};

}  // namespace troupe::jinja
