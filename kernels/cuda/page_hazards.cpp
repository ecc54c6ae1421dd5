#include "kernels/cuda/page_hazards.hpp"

namespace troupe::cuda {
namespace {

/// Calls visit(page, whether the step writes it).
template <class Visit>
void for_each_use(const Batch& batch, const Visit& visit) {
  for (const PageCopy& copy : batch.copies) {
    visit(copy.from, false);
    visit(copy.to, true);
  }
  for (const Segment& segment : batch.segments) {
    for (std::size_t index = 0; index < segment.pages.size(); ++index)
      visit(segment.pages[index], index >= segment.first_position / page_tokens);
  }
}

}  // namespace

bool PageHazards::add(const Batch& batch) {
  bool collides = false;
  for_each_use(batch, [&](std::uint32_t page, bool writes) {
    collides |= uses_[page].written == steps_ || (writes && uses_[page].read == steps_);
  });
  ++steps_;
  for_each_use(batch, [&](std::uint32_t page, bool writes) {
    (writes ? uses_[page].written : uses_[page].read) = steps_;
  });
  return collides && steps_ > 1;
}

}  // namespace troupe::cuda
