#pragma once

#include <unordered_set>

#include "daemon/core/catalog.hpp"
#include "daemon/runtime/changes.hpp"
#include "daemon/runtime/loop.hpp"

namespace poold {

struct Engine;

/// Puts what the core has decided about jobs into the next commit, and tells their watchers.
class Recorder : Pinned {
 public:
  explicit Recorder(Engine& engine) : engine_(engine) {}

  /// For an attempt that the core has just been told of, and whose job it gave `state`.
  void record_attempt(JobId id, const Group& group, State state, Attempt& attempt);
  void log_attempt(JobId id, const Group& group, State state, const Attempt& attempt) const;
  /// Whether it is a failure that its own waiting submitter takes.
  [[nodiscard]] bool is_claimed(const Ended& job) const;
  /// To the watchers, the subscribers and the meter.
  void announce_end(const Ended& job, const Attempt& outcome) const;
  void announce_attempt_end(JobId id, const Group& group, State state, const Attempt& attempt) const;
  /// For the jobs that the core has ended while they waited.
  void record_ended(WallTime now);
  void record_marks(JobId id);

  void count_saved(const Changes& changes);

  /// A job can end while the store is being asked about it. As long as anyone holds one of these, those that
  /// end badly are remembered.
  [[nodiscard]] std::shared_ptr<void> remember_failures();
  [[nodiscard]] bool failed_lately(JobId id) const {
    const auto failures = late_failures_.lock();
    return failures && failures->contains(id);
  }

 private:
  void record_outcome(const Ended& job, const Attempt& outcome);

  Engine& engine_;
  bool logs_successes_ = false;
  std::weak_ptr<std::unordered_set<JobId>> late_failures_;
};

}  // namespace poold
