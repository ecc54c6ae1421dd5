#include "actors/transport/refusal_log.hpp"

#include <fmt/core.h>

#include "actors/log.hpp"

namespace troupe {

void RefusalLog::note(const std::string& peer, const std::string& reason) {
  constexpr std::chrono::seconds quiet_time{10};
  constexpr std::size_t max_reasons = 64;
  if (entries_.size() > max_reasons) entries_.clear();
  const auto now = std::chrono::steady_clock::now();
  Entry& entry = entries_[reason];
  if (now < entry.quiet_until) {
    ++entry.skipped;
    return;
  }
  log_info(fmt::format("dropped {}: {}{}", peer, reason,
                       entry.skipped == 0 ? "" : fmt::format(" (and {} like it)", entry.skipped)));
  entry = {now + quiet_time};
}

}  // namespace troupe
