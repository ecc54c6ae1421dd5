#pragma once

#include <variant>

#include "actors/shell/handle.hpp"
#include "messages/address.hpp"

namespace troupe {

/// A node to use: in another process at an address, or in this one.
struct Member {
  std::string name;
  std::variant<Address, Handle> location;
};

}  // namespace troupe
