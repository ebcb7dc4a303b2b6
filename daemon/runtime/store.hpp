#pragma once

#include <functional>
#include <span>
#include <unordered_set>

#include "daemon/core/catalog.hpp"
#include "daemon/runtime/changes.hpp"

namespace poold {

/// In the state directory.
inline constexpr std::string_view store_file = "poold.db";

struct StoredGroup {
  GroupId id{};
  GroupKey key;
  Tally tally;
};

/// All that start-up reads, other than the unfinished jobs.
struct Snapshot {
  std::vector<StoredGroup> groups;
  std::vector<Setting> settings;
  std::vector<HeldKey> keys;
  std::map<JobId, Marks> marks;
  JobId next_id{1};
};

/// Unfinished jobs of one submission.
struct Unfinished {
  GroupId group{};
  std::string_view options;
  std::uint32_t bytes_each = 0;
  WallTime submitted_at;
  std::span<const JobId> ids;
};

/// Where a job stands in the store.
struct Standing {
  JobId id{};
  GroupId group{};
  /// `running` for any unfinished job.
  State state = State::running;
};

/// Of a job's earlier attempts, only so many of the latest are read.
inline constexpr int attempts_shown = 100;

/// Where a shared pool's job stood when it was read.
struct SharedStanding {
  State state = State::queued;
  std::uint32_t attempts = 0;
  std::optional<WallTime> due;
  /// Of the attempt that runs, or else of the last.
  std::string host;
  /// Of the attempt that runs.
  std::optional<WallTime> started_at;
  std::optional<double> progress;
  std::string message;
};

struct StoredJob {
  JobId id{};
  GroupId group{};
  WallTime submitted_at;
  std::string options;
  std::string args;
  std::optional<Attempt> outcome;
  std::vector<Attempt> earlier;
  std::optional<SharedStanding> shared;
};

/// Finished jobs.
struct Selection {
  /// None means all.
  std::optional<std::unordered_set<GroupId>> groups;
  std::vector<State> states;

  [[nodiscard]] bool has(GroupId group, State state) const {
    return std::ranges::find(states, state) != states.end() && (!groups || groups->contains(group));
  }
};

/// A slice of a scan.
struct Page {
  std::vector<JobId> ids;
  /// Where to go on, if the slice ended before the scan.
  std::optional<JobId> resume;
};

/// A failed or cancelled job that is unfinished again.
struct Reopened {
  JobId id{};
  GroupId group{};
  std::string options;
  std::uint32_t bytes = 0;
  std::uint32_t attempts = 0;
  State was = State::failed;
  bool claimed = false;
  std::optional<JobId> failed_parent;
};

struct RetentionRules {
  WallTime finished_before;
  Bytes most_bytes = 0;
  /// For each pool, if there is such a limit.
  std::optional<std::int64_t> most_jobs;
};

/// What the finished jobs take up.
struct Usage {
  std::int64_t jobs = 0;
  Bytes bytes = 0;
};

/// What a slice of pruning did.
struct Pruned {
  std::int64_t jobs = 0;
  std::vector<std::pair<GroupId, std::int64_t>> unclaimed_failures;
  /// Attempts whose log files are now nobody's.
  std::vector<std::pair<JobId, std::uint32_t>> logs;
  bool more = false;
  Usage left;
  /// When the oldest job that age will prune finished.
  std::optional<WallTime> oldest;
};

/// Where jobs are kept. One thread at a time uses it. Any call may throw, and then has changed nothing.
class Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  virtual Snapshot load(WallTime now) = 0;
  /// By rising id.
  virtual void each_unfinished(const std::function<void(const Unfinished&)>& visit) = 0;

  /// Returns once the changes will outlast a power cut.
  virtual Usage commit(const Changes& changes) = 0;
  /// Upkeep that may follow a commit, once that has been reported.
  virtual void tidy() = 0;
  [[nodiscard]] virtual bool wants_tidying() const = 0;

  /// The submissions that hold these jobs, whose ids rise, until about `budget` bytes are read.
  virtual std::vector<SubmissionRef> bodies(std::span<const JobId> ids, Bytes budget) = 0;
  /// These three leave out ids that they do not have.
  virtual std::vector<Standing> standings(std::span<const JobId> ids) = 0;
  /// Stops early, after one job at least, once it has read `budget` bytes; `ids` keeps those not reached.
  virtual std::vector<StoredJob> read(std::span<const JobId>& ids, Bytes budget) = 0;
  /// Also reopens the jobs that failed only through these, if they are of the given groups. By rising id.
  virtual std::vector<Reopened> reopen(std::span<const JobId> ids, const Selection& allowed) = 0;

  /// From `from`, inclusive, upward or downward.
  virtual Page scan(const Selection& selection, JobId from, bool downward, std::size_t limit) = 0;
  virtual Pruned prune(const Selection& selection, WallTime finished_before) = 0;
  virtual Pruned retain(const RetentionRules& rules) = 0;

  /// Copies a slice of the store into the empty file at `path`. True once the copy is whole and synced.
  virtual bool back_up(const std::string& path) = 0;
};

}  // namespace poold
