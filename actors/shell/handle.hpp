#pragma once

#include <memory>

namespace caf {
class actor;
}

namespace troupe {

/// A reference to a local or remote actor, for code that does not see CAF.
class Handle {
 public:
  Handle() = default;
  explicit Handle(const caf::actor& actor);

  const caf::actor& actor() const { return *actor_; }
  explicit operator bool() const { return identity_ != nullptr; }
  bool operator==(const Handle& other) const { return identity_ == other.identity_; }
  bool is(const void* identity) const { return identity_ == identity; }

 private:
  std::shared_ptr<const caf::actor> actor_;
  const void* identity_ = nullptr;
};

}  // namespace troupe
