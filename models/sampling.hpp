#pragma once

#include "kernels/sampling.hpp"

namespace troupe {

/// Refuses a value outside its range, by name.
void check(const Sampling& sampling);

}  // namespace troupe
