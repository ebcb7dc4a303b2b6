#pragma once

#include <array>

#include "common/units.hpp"
#include "daemon/core/types.hpp"

namespace poold {

/// Counts the jobs of some scope. The final states are totals, which a retry lowers and pruning does not.
struct Tally {
  std::array<std::int64_t, state_names.size()> by_state{};
  /// Of the final states, those whose commit is still to come.
  std::array<std::int64_t, state_names.size()> unsaved{};
  /// Stored failures that were not handed to a waiting submitter.
  std::int64_t unclaimed_failures = 0;
  /// The args of the jobs that `waiting` counts.
  Bytes waiting_bytes = 0;

  std::int64_t& operator[](State state) { return by_state[raw(state)]; }
  std::int64_t operator[](State state) const { return by_state[raw(state)]; }

  [[nodiscard]] std::int64_t waiting() const {
    return (*this)[State::storing] + (*this)[State::scheduled] + (*this)[State::blocked] +
           (*this)[State::queued];
  }
  [[nodiscard]] std::int64_t unfinished() const { return waiting() + (*this)[State::running]; }

  /// A job whose outcome is still being written may not be reported as ended. It counts as running, or, where
  /// that would pass the limit, as queued, which is what it would be after a crash.
  [[nodiscard]] Tally as_stored(std::int64_t running_limit) const {
    Tally shown = *this;
    std::int64_t pending = 0;
    for (const State state : final_states) {
      shown[state] -= unsaved[raw(state)];
      pending += unsaved[raw(state)];
    }
    const std::int64_t running = std::clamp<std::int64_t>(running_limit - shown[State::running], 0, pending);
    shown[State::running] += running;
    shown[State::queued] += pending - running;
    return shown;
  }

  void add(const Tally& other, std::int64_t sign) {
    for (std::size_t i = 0; i < by_state.size(); ++i) {
      by_state[i] += sign * other.by_state[i];
      unsaved[i] += sign * other.unsaved[i];
    }
    unclaimed_failures += sign * other.unclaimed_failures;
    waiting_bytes += sign * other.waiting_bytes;
  }
};

}  // namespace poold
