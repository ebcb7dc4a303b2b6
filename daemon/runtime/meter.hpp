#pragma once

#include "daemon/core/scheduler.hpp"
#include "daemon/runtime/attempt.hpp"
#include "daemon/runtime/histogram.hpp"
#include "daemon/runtime/loop.hpp"
#include "daemon/runtime/trend.hpp"

namespace poold {

struct Engine;

/// Counts what has happened since the daemon started. Unlike a Tally, no count here ever falls. A shared
/// pool's jobs are counted as the stream tells of them, wherever they run.
class Meter : Pinned {
 public:
  struct OfHandler {
    std::array<std::int64_t, state_names.size()> finished{};
    std::array<std::int64_t, reason_names.size()> failed_attempts{};
  };

  struct OfPool {
    Histogram wait;
    Histogram run;
    std::int64_t workers_lost = 0;
    /// Handlers that the config does not have share the empty name.
    ByName<OfHandler> handlers;
    Trend trend;
  };

  explicit Meter(Engine& engine);

  void count_start(const Group& group, Duration waited) { select(group).pool->wait.add(waited); }
  void count_attempt(const Group& group, const Attempt& attempt) {
    const Selected& selected = select(group);
    selected.pool->run.add(
        std::max(attempt.finished_at - attempt.started_at.value_or(attempt.finished_at), Duration{}));
    if (attempt.reason != Reason::none) ++selected.handler->failed_attempts[raw(attempt.reason)];
  }
  void count_end(const Group& group, State state) { ++select(group).handler->finished[raw(state)]; }
  /// Has the trends brought up to date at the end of this second. An idle daemon thus sets no timer.
  void note_activity() {
    if (!is_sampling_) sample_soon();
  }

  OfPool& of(const Pool& pool) { return pools_[&pool]; }

 private:
  struct Selected {
    const Group* group = nullptr;
    OfPool* pool = nullptr;
    OfHandler* handler = nullptr;
  };

  const Selected& select(const Group& group) {
    if (selected_.group != &group) look_up(group);
    note_activity();
    return selected_;
  }
  void look_up(const Group& group);
  void sample_soon();
  void sample();

  Engine& engine_;
  std::unordered_map<const Pool*, OfPool> pools_;
  Selected selected_;
  bool is_sampling_ = false;
  Timer timer_;
};

}  // namespace poold
