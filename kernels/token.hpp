#pragma once

#include <cstdint>

namespace troupe {

/// An index into a vocabulary.
using Token = std::int32_t;

}  // namespace troupe
