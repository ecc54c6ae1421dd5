#include "models/jinja/values/budget.hpp"

#include "kernels/error.hpp"

namespace troupe::jinja {
namespace {

// Inactive outside a rendering, which is when a template's constants are made and freed.
struct Meter {
  bool active = false;
  Limits limits;
  std::size_t steps = 0;
  std::size_t bytes = 0;
  int depth = 0;
};

constinit thread_local Meter meter;

}  // namespace

Budget::Budget(const Limits& limits) {
  meter = {.active = true, .limits = limits};
}

Budget::~Budget() {
  meter.active = false;
}

void spend(std::size_t steps) {
  meter.steps += steps;
  if (meter.steps > meter.limits.steps && meter.active) {
    fail("rendering passed the limit of {} steps", meter.limits.steps);
  }
}

Descent::Descent() {
  if (meter.depth >= meter.limits.recursion) {
    fail("rendering passed the recursion limit of {} levels", meter.limits.recursion);
  }
  spend(1);
  ++meter.depth;
}

Descent::~Descent() {
  --meter.depth;
}

void expect_room(std::size_t count, std::size_t size) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes) ||
      bytes > (meter.limits.memory_mib << 20) - meter.bytes) {
    fail("rendering passed the memory limit of {} MiB", meter.limits.memory_mib);
  }
}

void* allocate_metered(std::size_t count, std::size_t size) {
  if (meter.active) {
    expect_room(count, size);
    spend_on_bytes(count * size);
    meter.bytes += count * size;
  }
  return ::operator new(count* size);
}

void free_metered(void* address, std::size_t bytes) {
  if (meter.active) meter.bytes -= bytes;
  ::operator delete(address);
}

}  // namespace troupe::jinja
