#pragma once

#include <functional>

#include "kernels/device.hpp"

namespace troupe::test {

struct DeviceKind {
  std::string name;
  /// Whether it rounds activations to the type of 16-bit weights.
  bool rounds_activations;
  std::function<std::unique_ptr<Device>(std::uint32_t threads)> open;
};

/// Every instruction set that this machine can run, or else the device that TROUPE_TEST_DEVICE
/// names. If there is no such device, the program ends as skipped.
std::vector<DeviceKind> device_kinds();

}  // namespace troupe::test
