#pragma once

#include <chrono>

namespace troupe {

/// Judges whether the other end of one link is still there. It has no clock of its own.
class Liveness {
 public:
  using Duration = std::chrono::nanoseconds;
  using Time = std::chrono::steady_clock::time_point;

  struct Policy {
    Duration timeout;
    /// It sends heartbeats, but condemns nobody.
    bool is_patient = false;
  };

  Liveness(Policy policy, Time now);

  /// Makes heartbeats frequent enough for the other end too.
  void learn_peer_timeout(Duration timeout, Time now);
  /// Any byte counts, so that a large message on a slow link is no silence.
  void hear(Time now) { heard_ = now; }
  Duration silence(Time now) const { return now - heard_; }

  /// When to call check(), and to send a heartbeat.
  Time due() const { return due_; }
  /// Returns whether the peer still counts as alive.
  bool check(Time now);

  /// Whether a peer that has heard nothing for so long is cut off from this end, though it can
  /// still be heard. Its own timeout may be far longer.
  bool is_unheard(Duration peer_silence, Time now) const;

 private:
  bool has_overslept(Time now) const { return now - due_ > interval_ / 2; }

  Policy policy_;
  Duration interval_;
  Time heard_;
  Time awake_since_;
  Time due_;
};

}  // namespace troupe
