#include "tests/conformance/devices.hpp"

#include "kernels/cpu/cpu_device.hpp"

namespace troupe::test {

std::vector<DeviceKind> device_kinds() {
  std::vector<DeviceKind> kinds;
  for (const cpu::Tier& tier : cpu::supported_tiers()) {
    kinds.push_back({std::string(tier.name), tier.has_bf16_dot,
                     [tier](std::uint32_t threads) { return cpu::open_cpu(tier, threads); }});
  }
  return kinds;
}

}  // namespace troupe::test
