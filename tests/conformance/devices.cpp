#include "tests/conformance/devices.hpp"

#include <cstdlib>

#include "kernels/cpu/cpu_device.hpp"
#include "kernels/error.hpp"

namespace troupe::test {
namespace {

DeviceKind named_kind(const char* name) try {
  const std::string found = find_devices(name).front();
  return {found, true, [found](std::uint32_t threads) { return open_device(found, threads); }};
} catch (const Error& error) {
  fmt::print("skipped: {}\n", error.what());
  constexpr int skipped = 77;
  std::exit(skipped);
}

}  // namespace

std::vector<DeviceKind> device_kinds() {
  if (const char* name = std::getenv("TROUPE_TEST_DEVICE")) return {named_kind(name)};
  std::vector<DeviceKind> kinds;
  for (const cpu::Tier& tier : cpu::supported_tiers()) {
    kinds.push_back({std::string(tier.name), tier.has_bf16_dot,
                     [tier](std::uint32_t threads) { return cpu::open_cpu(tier, threads); }});
  }
  return kinds;
}

}  // namespace troupe::test
