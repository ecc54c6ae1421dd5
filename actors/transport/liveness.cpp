#include "actors/transport/liveness.hpp"

#include <algorithm>

namespace troupe {
namespace {

constexpr int beats_per_timeout = 5;
constexpr Liveness::Duration min_interval = std::chrono::milliseconds(10);

}  // namespace

Liveness::Liveness(Policy policy, Time now)
    : policy_(policy),
      interval_(policy.timeout / beats_per_timeout),
      heard_(now),
      awake_since_(now),
      due_(now + interval_) {}

void Liveness::learn_peer_timeout(Duration timeout, Time now) {
  interval_ = std::max(min_interval, std::min(interval_, timeout / beats_per_timeout));
  due_ = now + interval_;
}

bool Liveness::check(Time now) {
  // This process was suspended or starved. The peer's bytes may be waiting, and need time to be
  // read.
  if (has_overslept(now)) {
    heard_ = std::min(now, heard_ + (now - due_) + interval_ / 2);
    awake_since_ = now;
  }
  due_ = now + interval_;
  if (policy_.is_patient) return true;
  due_ = std::min(due_, heard_ + policy_.timeout);
  return silence(now) < policy_.timeout;
}

bool Liveness::is_unheard(Duration peer_silence, Time now) const {
  return !policy_.is_patient && !has_overslept(now) &&
         std::min(peer_silence, now - awake_since_) >= policy_.timeout;
}

}  // namespace troupe
