#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "daemon/core/crew.hpp"
#include "daemon/core/ready_queue.hpp"
#include "daemon/core/rules.hpp"
#include "daemon/core/tally.hpp"

namespace poold {

/// A queue and the workers that serve it. Change it through the Scheduler.
struct Pool {
  std::string name;
  PoolRules rules;
  /// False for a pool that only stored jobs still name.
  bool exists = false;
  bool paused = false;
  int holds = 0;
  /// Where an elastic pool's limit stands now.
  std::optional<int> elastic_limit;

  /// The jobs that this daemon's scheduler has, or had.
  Tally tally;
  /// Of those, the ones that it took from the shared pool for an attempt.
  Tally leased;
  /// The shared pool's jobs, wherever they are.
  Tally shared;
  ReadyQueue queue;
  Crew crew;

  /// Workers from before this generation are to be replaced.
  std::uint32_t generation = 0;
  /// Workers that were retired as outdated and have no successor yet.
  int successors_owed = 0;
  /// Workers in a row that could not start, and when to try the next.
  int start_failures = 0;
  /// The same since a job last ran, which also counts workers that die just after they are ready.
  int setbacks = 0;
  MonoTime next_hire;
  MonoTime next_start;
  /// Since when a job has been waiting for a worker.
  std::optional<MonoTime> starved_since;
  std::optional<MonoTime> wake_at;
  bool needs_attention = false;
  /// The place of its latest start among all pools' starts.
  std::int64_t last_turn = 0;

  /// Each job once, as users see them.
  [[nodiscard]] Tally all_jobs() const {
    Tally all = tally;
    all.add(leased, -1);
    all.add(shared, +1);
    return all;
  }
  [[nodiscard]] int limit() const { return exists ? elastic_limit.value_or(rules.max_workers) : 0; }
  [[nodiscard]] int least_workers() const {
    return std::min(limit(), rules.scaling == Scaling::fixed ? rules.max_workers : rules.min_workers);
  }
  [[nodiscard]] std::int64_t job_limit() const { return std::int64_t{limit()} * rules.worker_concurrency; }
  [[nodiscard]] bool cannot_start_workers() const {
    return start_failures > 0 && crew.count(Phase::ready) == 0;
  }
};

}  // namespace poold
