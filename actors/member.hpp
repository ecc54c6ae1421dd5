#pragma once

#include <variant>

#include "actors/shell/handle.hpp"
#include "messages/address.hpp"

namespace troupe {

/// A node to use: in another process at an address, or in this one.
struct Member {
  std::string name;
  std::variant<Address, Handle> location;
  /// Whether somebody may start it again once it has gone. Never so for one in this process.
  bool may_return = true;
};

}  // namespace troupe
