#pragma once

#include <set>

#include "daemon/store/tables.hpp"

namespace poold {

/// One slice of pruning, inside a caller's transaction.
class Pruner {
 public:
  /// The slice ends after about `budget` bytes.
  Pruner(Database& database, Usage usage, Bytes budget) : database_(database), budget_(budget) {
    pruned_.left = usage;
  }

  void prune(const Selection& selection, WallTime finished_before);
  void retain(const RetentionRules& rules);
  Pruned finish();

  /// Adds the totals of batches whose last job was pruned long ago to those of their pools, and forgets them.
  static void fold_old_batches(Database& database, WallTime finished_before);

 private:
  struct Candidate {
    GroupId id{};
    Bytes bytes = 0;
    /// Commands from a shell, outside any batch.
    bool is_shell = false;
  };

  static std::vector<Candidate> candidates(Query rows);
  void by_age(WallTime finished_before);
  void by_size(Bytes most);
  void by_count(std::int64_t most);
  WallTime protected_since(const Candidate& group);
  /// Oldest first, until `enough` says so or the slice is full.
  void remove_oldest(GroupId group, State state, WallTime finished_before,
                     const std::function<bool()>& enough);
  void remove(const OutcomeHeader& row);
  void trim_submission(const SubmissionHeader& submission);
  bool is_full();

  Database& database_;
  Bytes budget_;
  Pruned pruned_;
  GroupEdits groups_;
  std::map<JobId, SubmissionHeader> touched_;
};

}  // namespace poold
