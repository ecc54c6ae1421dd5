#include "engine/stop_filter.hpp"

#include <algorithm>
#include <utility>

#include "kernels/error.hpp"

namespace troupe {

StopFilter::StopFilter(std::vector<std::string> stops) : stops_(std::move(stops)) {
  for (const std::string& stop : stops_) {
    if (stop.empty()) fail("a stop string is empty; leave it out");
    // It would match within a character, and leave half of that in the text.
    if ((stop.front() & 0xC0) == 0x80) fail("a stop string is not valid UTF-8");
  }
}

std::string StopFilter::push(std::string_view text) {
  if (stopped_) return {};
  held_ += text;
  std::size_t certain = held_.size();
  for (const std::string& stop : stops_) certain = std::min(certain, held_.find(stop));
  if (certain < held_.size()) {
    stopped_ = true;
    return finish().substr(0, certain);
  }
  const auto may_start_at = [&](std::size_t start) {
    return std::ranges::any_of(stops_, [&](const std::string& stop) {
      return stop.starts_with(std::string_view(held_).substr(start));
    });
  };
  for (certain = 0; certain < held_.size() && !may_start_at(certain);) ++certain;
  std::string passed = held_.substr(0, certain);
  held_.erase(0, certain);
  return passed;
}

std::string StopFilter::finish() {
  return std::exchange(held_, {});
}

}  // namespace troupe
