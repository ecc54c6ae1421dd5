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

/// Every kind of device that this machine can run.
std::vector<DeviceKind> device_kinds();

}  // namespace troupe::test
