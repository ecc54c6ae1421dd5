#pragma once

#include "kernels/cpu/tier.hpp"

namespace troupe::cpu {

/// With 0 threads it uses every core.
std::unique_ptr<Device> open_cpu(const Tier& tier, std::uint32_t threads);

}  // namespace troupe::cpu
