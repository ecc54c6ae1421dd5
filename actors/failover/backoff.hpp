#pragma once

#include <algorithm>
#include <chrono>

namespace troupe {

/// How long to leave a node or a link alone. The rest doubles with each failure, until a minute
/// passes without any.
class Backoff {
 public:
  using Time = std::chrono::nanoseconds;

  /// One fault often shows in several ways, so a failure during a rest does not count.
  void strike(Time now) {
    if (strikes_ > 0 && is_resting(now)) return;
    strikes_ = is_forgiven(now) ? 1 : std::min(strikes_ + 1, max_doublings);
    rest(now);
  }

  void rest(Time now) { until_ = now + shortest_rest * (1 << strikes_); }

  bool is_resting(Time now) const { return now < until_; }
  bool is_forgiven(Time now) const { return strikes_ == 0 || now > until_ + memory; }
  int strikes() const { return strikes_; }
  Time until() const { return until_; }

 private:
  static constexpr std::chrono::milliseconds shortest_rest{500};
  static constexpr int max_doublings = 7;
  static constexpr std::chrono::minutes memory{1};

  int strikes_ = 0;
  Time until_ = Time::min();
};

}  // namespace troupe
