#pragma once

#include <unordered_map>
#include <unordered_set>

#include "daemon/core/catalog.hpp"
#include "daemon/runtime/attempt.hpp"
#include "daemon/runtime/loop.hpp"
#include "proto/error.hpp"

namespace poold {

class Watchers;

/// Follows some jobs, or the passing of turns, until it is destroyed. It hears of an outcome before that is
/// committed, and must wait for the journal before it tells anyone. A callback must not destroy any Watcher.
class Watcher : Pinned {
 public:
  explicit Watcher(Watchers& registry);
  virtual ~Watcher();

  virtual void on_output(JobId /*id*/, Stream /*stream*/, std::string_view /*bytes*/) {}
  /// For an attempt in a shared pool, at its end: all that is kept of its output, wherever it ran.
  virtual void on_tail(JobId /*id*/, Stream /*stream*/, const KeptOutput& /*tail*/) {}
  /// For an attempt that another will follow.
  virtual void on_attempt_end() {}
  virtual void on_end(const Ended& /*job*/, const Attempt& /*outcome*/) {}
  /// After each turn of the dispatcher.
  virtual void on_turn() {}
  /// Nothing more will happen to any job.
  virtual void on_stop(const Error& error) = 0;

  /// Whether it waits for jobs in that pool, other than those that it watches by id.
  [[nodiscard]] virtual bool waits_on(const Pool& /*pool*/) const { return false; }
  /// Whether it is the jobs' own submitter, who will see their failures.
  [[nodiscard]] virtual bool claims_outcomes() const { return false; }
  /// Whether its reader is so far behind that the jobs must wait.
  [[nodiscard]] virtual bool is_congested() const { return false; }

 protected:
  void watch(JobId id);
  void watch(const Batch& batch);
  void watch_turns();

 private:
  friend class Watchers;

  Watchers& registry_;
  std::vector<JobId> jobs_;
  const Batch* batch_ = nullptr;
};

class Watchers : Pinned {
 public:
  template <class Visit>
  void of_job(JobId id, const Group& group, Visit visit) const {
    if (!by_job_.empty()) visit_all(by_job_.equal_range(id), visit);
    if (group.batch != nullptr) visit_all(by_batch_.equal_range(group.batch), visit);
  }

  [[nodiscard]] bool is_congested(JobId id, const Group& group) const {
    bool congested = false;
    of_job(id, group, [&](const Watcher& watcher) { congested |= watcher.is_congested(); });
    return congested;
  }

  [[nodiscard]] bool is_congested(const Batch& batch) const {
    const auto [first, end] = by_batch_.equal_range(&batch);
    return std::any_of(first, end, [](const auto& entry) { return entry.second->is_congested(); });
  }
  /// Whether a client of this daemon is still adding jobs to it.
  [[nodiscard]] bool has_feeder(const Batch& batch) const { return batch.open && by_batch_.contains(&batch); }

  [[nodiscard]] std::vector<const Batch*> fed_batches() const;

  void turn() const;
  void stop(const Error& error) const;
  /// Only those that wait for a shared pool's jobs.
  void stop(const Error& error, const Pool& pool, Home home) const;

  /// Woken when a client that was behind has caught up or left.
  WaitingList readers;

 private:
  friend class Watcher;

  template <class Range, class Visit>
  static void visit_all(Range range, Visit& visit) {
    for (; range.first != range.second; ++range.first) visit(*range.first->second);
  }

  std::unordered_set<Watcher*> all_;
  std::unordered_multimap<JobId, Watcher*> by_job_;
  std::unordered_multimap<const Batch*, Watcher*> by_batch_;
  std::unordered_set<Watcher*> by_turn_;
};

}  // namespace poold
