#pragma once

// Row-level operations that the store's several jobs share. All run inside a caller's transaction.

#include <map>

#include "daemon/runtime/store.hpp"
#include "daemon/store/database.hpp"

namespace poold {

/// Collects changes to the set of unfinished jobs, to write each block once.
class UnfinishedEdits {
 public:
  void add(JobId first, std::int64_t count) { edit(first, count, added_); }
  void remove(JobId first, std::int64_t count) { edit(first, count, removed_); }
  void write(Database& database) const;

 private:
  using Blocks = std::map<std::int64_t, std::uint64_t>;
  static void edit(JobId first, std::int64_t count, Blocks& blocks);

  Blocks added_;
  Blocks removed_;
};

/// Calls `visit(id)` for the unfinished jobs from `first` to before `end`.
void each_unfinished_id(Database& database, JobId first, JobId end, const std::function<void(JobId)>& visit);
bool is_unfinished(Database& database, JobId id);

/// A row of `outcomes`, less its records.
struct OutcomeHeader {
  JobId first{};
  std::int64_t count = 0;
  GroupId group{};
  State state = State::succeeded;
  bool claimed = false;
  WallTime finished_at;
  Bytes bytes = 0;
  bool has_files = false;

  /// From a query whose columns begin as the table's do.
  static OutcomeHeader read(const Query& row);
  [[nodiscard]] JobId end() const { return first + count; }
};

std::optional<OutcomeHeader> find_outcome(Database& database, JobId id);
std::string outcome_records(Database& database, JobId first);
void insert_outcome(Database& database, const OutcomeHeader& header, std::string_view records);

struct SubmissionHeader {
  JobId first{};
  std::int64_t count = 0;
  GroupId group{};
  Bytes args_size = 0;
  std::optional<std::int64_t> environment;
  std::string options;

  [[nodiscard]] JobId end() const { return first + count; }
};

std::optional<SubmissionHeader> find_submission(Database& database, JobId id);
/// Without its environment. Null if there is none.
std::shared_ptr<Submission> read_submission(Database& database, JobId id);
std::vector<JobId> parents_in(std::string_view options);

/// Collects changes to the groups' counters, to write each group once.
class GroupEdits {
 public:
  void add_ended(GroupId group, State state, std::int64_t jobs) { edits_[group].tally[state] += jobs; }
  void keep(const OutcomeHeader& row);
  void drop(const OutcomeHeader& row);

  /// Returns the change in what is kept.
  Usage write(Database& database) const;

 private:
  struct Edit {
    Tally tally;
    Usage kept;
    JobId first_job = beyond_all_jobs;
    JobId last_job{};
    WallTime oldest = WallTime::max();
    WallTime newest;
  };
  Edit& count(const OutcomeHeader& row, std::int64_t sign);

  std::map<GroupId, Edit> edits_;
};

}  // namespace poold
