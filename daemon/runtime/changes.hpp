#pragma once

// What one commit writes. Jobs with consecutive ids that were submitted alike share a row, and so do their
// outcomes, which is why a job costs the store little more than a copy of its bytes.

#include <map>
#include <memory>
#include <vector>

#include "daemon/core/job.hpp"
#include "daemon/runtime/attempt.hpp"

namespace poold {

/// A row is closed at either limit, so that reading one job stays cheap.
inline constexpr std::int64_t jobs_per_row = 256;
inline constexpr std::size_t bytes_per_row = 32U << 10U;

struct Submission {
  JobId first{};
  GroupId group{};
  WallTime submitted_at;
  /// JSON.
  std::string options;
  /// The JSON of an exec job's `env`, which is stored once for all jobs that have it.
  std::shared_ptr<const std::string> environment;
  /// One line of JSON for each job, and where each line ends.
  std::string args;
  std::vector<std::uint32_t> ends;
  /// Only on its way into the store.
  SpecRef spec;

  [[nodiscard]] std::int64_t count() const { return std::ssize(ends); }
  [[nodiscard]] JobId end() const { return first + count(); }

  void add(std::string_view json) {
    args += json;
    args += '\n';
    ends.push_back(static_cast<std::uint32_t>(args.size()));
  }

  [[nodiscard]] std::string_view args_of(JobId id) const {
    const auto index = static_cast<std::size_t>(id - first);
    const std::uint32_t begin = index == 0 ? 0 : ends[index - 1];
    return {args.data() + begin, ends[index] - begin - 1};
  }
};
using SubmissionRef = std::shared_ptr<const Submission>;

struct OutcomeRow {
  JobId first{};
  std::int64_t count = 0;
  GroupId group{};
  State state = State::succeeded;
  /// A failure that went to its own waiting submitter.
  bool claimed = false;
  WallTime finished_at;
  /// Of the args and the log files.
  Bytes other_bytes = 0;
  bool has_files = false;
  bool has_history = false;
  /// A packed Attempt for each job.
  std::string records;
};

/// An attempt that another follows.
struct EarlierAttempt {
  JobId id{};
  std::uint32_t number = 0;
  Bytes file_bytes = 0;
  std::string record;
};

struct HeldKey {
  std::string name;
  JobId id{};
  WallTime until;
};

enum class SettingKind : std::uint8_t { pool, batch, schedule };

/// What users changed at run time, as JSON. An empty value deletes it.
struct Setting {
  SettingKind kind = SettingKind::pool;
  std::string name;
  std::string value;
};

struct Changes {
  /// These two are dropped if the commit fails. The rest is tried until it is stored.
  std::vector<std::shared_ptr<Submission>> submissions;
  std::vector<Setting> schedule_runs;

  std::map<JobId, Marks> marks;
  std::vector<EarlierAttempt> attempts;
  std::vector<OutcomeRow> outcomes;
  std::vector<HeldKey> keys;
  std::vector<Setting> settings;
  /// No id below this may be given out after a restart.
  std::optional<JobId> next_id;

  /// Roughly the memory that all this takes.
  Bytes bytes = 0;

  [[nodiscard]] bool has_only_jobs() const {
    return schedule_runs.empty() && marks.empty() && attempts.empty() && keys.empty() && settings.empty() &&
           !next_id;
  }

  /// Adds the lasting part of a failed commit, which came before all that is here.
  void prepend(Changes&& earlier);
};

}  // namespace poold
