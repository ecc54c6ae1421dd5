#include "kernels/device.hpp"

#include <cstdlib>

#include "kernels/cpu/cpu_device.hpp"
#include "kernels/error.hpp"

namespace troupe {

std::unique_ptr<Device> open_device(std::string_view name, std::uint32_t threads) {
  if (name != "auto" && name != "cpu") {
    fail("device \"{}\" is not available: this build computes on the CPU only; use \"cpu\"", name);
  }
  const char* tier = std::getenv("TROUPE_CPU_TIER");
  return cpu::open_cpu(cpu::find_tier(tier == nullptr ? "" : tier), threads);
}

}  // namespace troupe
