#pragma once

// Reading jobs back, from the core and both stores. Each sees all that was recorded before it was called.

#include <unordered_map>

#include "daemon/runtime/result.hpp"
#include "daemon/runtime/store.hpp"

namespace poold {

struct Engine;

struct JobFilter {
  std::optional<Uid> owner;
  const Pool* pool = nullptr;
  std::optional<std::string> handler;
  std::optional<std::string> batch;
  std::optional<State> state;
  bool with_exec = true;

  [[nodiscard]] bool matches(const Group& group) const;
  [[nodiscard]] bool matches(State other) const {
    return other != State::storing && state.value_or(other) == other;
  }

  /// Its finished jobs that are in one of `states`.
  [[nodiscard]] Selection finished(Catalog& catalog, std::span<const State> states = final_states) const;
  /// Its unfinished jobs, from `from` on, less those of shared pools.
  [[nodiscard]] std::vector<JobId> unfinished(Engine& engine, JobId from, bool downward,
                                              std::size_t limit) const;
};

using Standings = std::unordered_map<JobId, Standing>;
void find_standings(Engine& engine, const std::vector<JobId>& ids, const Then<Standings>& then);

/// The ids of finished jobs, in the order of the scan: `limit` at least, if there are so many.
void find_finished(Engine& engine, Selection selection, JobId from, bool downward, std::size_t limit,
                   const Then<std::vector<JobId>>& then);

struct JobPage {
  /// In the order asked for.
  std::vector<StoredJob> jobs;
  /// The last id that was looked at, if there may be more beyond it.
  std::optional<JobId> next;
};

/// `ids` rise or fall, and have one home. The page ends early if the jobs are large.
void read_jobs(Engine& engine, std::vector<JobId> ids, const Then<JobPage>& then);

}  // namespace poold
