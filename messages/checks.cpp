#include "messages/checks.hpp"

#include "kernels/error.hpp"

namespace troupe {
namespace {

// Far above any real value, and low enough that sums and products of sizes cannot overflow.
constexpr std::uint64_t max_memory_bytes = 1ULL << 56;
constexpr std::uint32_t max_slots = 64;
constexpr std::size_t max_name_bytes = 1024;
constexpr std::size_t max_blocks = 1 << 14;
constexpr std::uint32_t max_kv_pages = 1 << 24;

bool is_rate(double value) {
  return value > 1e-6 && value < 1e24;
}

}  // namespace

void check(const NodeReport& report) {
  const DeviceInfo& device = report.device;
  if (!is_rate(device.flops_per_s) || !is_rate(device.flops_per_byte) || device.slots == 0 ||
      device.slots > max_slots || device.free_bytes > max_memory_bytes ||
      device.overhead_bytes > max_memory_bytes ||
      device.name.size() + device.kind.size() > max_name_bytes) {
    fail("it reports a device that cannot exist; run the same Troupe on every node");
  }
}

void check(const Assignment& assignment) {
  if (assignment.model.blocks.size() > max_blocks)
    fail("a model of {} blocks is past the limit of {}", assignment.model.blocks.size(),
         max_blocks);
  if (assignment.kv_pages == 0 || assignment.kv_pages > max_kv_pages) {
    fail("a cache of {} pages is not within 1 to {}; lower --context", assignment.kv_pages,
         max_kv_pages);
  }
  if ((assignment.links_to_previous && assignment.shard.first_block == 0) ||
      (assignment.links_to_next && assignment.shard.end_block == assignment.model.blocks.size())) {
    fail("a shard at an end of the model has no neighbour there to link to");
  }
}

}  // namespace troupe
