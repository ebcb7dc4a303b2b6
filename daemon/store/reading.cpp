#include "daemon/store/reading.hpp"

#include <algorithm>

namespace poold::reading {
namespace {

std::string text(const Query& row, int column) {
  return std::string(row.bytes(column));
}

std::shared_ptr<const std::string> read_environment(Database& database, std::int64_t id) {
  Query row = database.query("SELECT variables FROM environments WHERE id = ?", id);
  if (!row.next()) throw DatabaseError("a job's environment is missing from the store", true);
  return std::make_shared<const std::string>(row.bytes(0));
}

/// The outcome row that was read last, since neighbouring jobs are mostly in the same one.
class OutcomeReader {
 public:
  explicit OutcomeReader(Database& database) : database_(database) {}

  const std::optional<OutcomeHeader>& header(JobId id) {
    if (!header_ || id < header_->first || id >= header_->end()) {
      header_ = find_outcome(database_, id);
      records_.clear();
    }
    return header_;
  }

  std::optional<Attempt> outcome(JobId id) {
    const std::optional<OutcomeHeader>& found = header(id);
    if (!found) return std::nullopt;
    if (records_.empty()) {
      packed_ = outcome_records(database_, found->first);
      records_ = Attempt::split(packed_, found->count);
    }
    std::string_view record = records_[static_cast<std::size_t>(id - found->first)];
    return Attempt::unpack(record);
  }

 private:
  Database& database_;
  std::optional<OutcomeHeader> header_;
  std::string packed_;
  std::vector<std::string_view> records_;
};

/// The lowest and the highest id that the selection can hold.
std::pair<JobId, JobId> bounds_of(Database& database, const Selection& selection) {
  constexpr std::size_t worth_asking = 1000;
  if (!selection.groups || selection.groups->size() > worth_asking) return {JobId{}, beyond_all_jobs};
  std::pair bounds{beyond_all_jobs, JobId{}};
  for (const GroupId group : *selection.groups) {
    Query row =
        database.query("SELECT first_job, last_job FROM groups WHERE id = ? AND kept_jobs > 0", group);
    if (row.next())
      bounds = {std::min(bounds.first, row.get<JobId>(0)), std::max(bounds.second, row.get<JobId>(1))};
  }
  return bounds;
}

const char* scan_sql(bool downward, bool with_successes) {
  if (with_successes) {
    return downward ? "SELECT first_id, count, grp, state FROM outcomes WHERE first_id BETWEEN ? AND ? ORDER "
                      "BY first_id DESC"
                    : "SELECT first_id, count, grp, state FROM outcomes WHERE first_id BETWEEN ? AND ? ORDER "
                      "BY first_id";
  }
  return downward ? "SELECT first_id, count, grp, state FROM outcomes INDEXED BY outcomes_unsuccessful "
                    "WHERE state != 5 AND first_id BETWEEN ? AND ? ORDER BY first_id DESC"
                  : "SELECT first_id, count, grp, state FROM outcomes INDEXED BY outcomes_unsuccessful "
                    "WHERE state != 5 AND first_id BETWEEN ? AND ? ORDER BY first_id";
}

}  // namespace

Snapshot load(Database& database, WallTime now) {
  Snapshot snapshot;
  for (Query row = database.query(
           "SELECT id, handler, pool, batch, owner, succeeded, failed, cancelled, unclaimed FROM groups");
       row.next();) {
    StoredGroup& group = snapshot.groups.emplace_back();
    group.id = row.get<GroupId>(0);
    group.key = {text(row, 1), text(row, 2), text(row, 3), row.get<Uid>(4), true};
    for (int column = 5; const State state : final_states) group.tally[state] = row.get(column++);
    group.tally.unclaimed_failures = row.get(8);
  }
  for (Query row = database.query("SELECT kind, name, value FROM settings"); row.next();) {
    snapshot.settings.push_back({row.get<SettingKind>(0), text(row, 1), text(row, 2)});
  }
  for (Query row = database.query("SELECT name, job, until FROM keys WHERE until > ?", now); row.next();) {
    snapshot.keys.push_back({text(row, 0), row.get<JobId>(1), row.get<WallTime>(2)});
  }
  for (Query row = database.query("SELECT * FROM marks"); row.next();) {
    snapshot.marks[row.get<JobId>(0)] = {row.get<std::uint32_t>(1), row.get<std::int32_t>(2),
                                         row.get<std::int32_t>(3),  row.maybe<WallTime>(4),
                                         row.maybe<Priority>(5),    row.maybe<OnInterrupt>(6),
                                         row.get<bool>(7)};
  }
  snapshot.next_id = std::max(
      database.value<JobId>("SELECT max(value) FROM meta WHERE name IN ('reserved_until', 'pruned_until')")
          .value_or(JobId{1}),
      database.value<JobId>("SELECT first_id + count FROM submissions ORDER BY first_id DESC LIMIT 1")
          .value_or(JobId{1}));
  return snapshot;
}

void each_unfinished(Database& database, const std::function<void(const Unfinished&)>& visit) {
  std::vector<JobId> all;
  each_unfinished_id(database, JobId{}, beyond_all_jobs, [&](JobId id) { all.push_back(id); });
  // A backlog is read by stepping from row to row. Across finished jobs, it seeks.
  for (std::span<const JobId> ids = all; !ids.empty();) {
    Query row = database.query(
        "SELECT first_id, count, grp, length(args), options, submitted_at FROM submissions "
        "WHERE first_id >= (SELECT max(first_id) FROM submissions WHERE first_id <= ?) ORDER BY first_id",
        ids.front());
    const std::size_t before = ids.size();
    while (!ids.empty() && row.next()) {
      const JobId end = row.get<JobId>(0) + row.get(1);
      const auto count = static_cast<std::size_t>(
          std::ranges::find_if(ids, [&](JobId id) { return id >= end; }) - ids.begin());
      if (count == 0 || ids.front() < row.get<JobId>(0)) break;
      visit({row.get<GroupId>(2), row.bytes(4), static_cast<std::uint32_t>(row.get(3) / row.get(1) - 1),
             WallTime{Duration{row.get(5)}}, ids.first(count)});
      ids = ids.subspan(count);
    }
    if (ids.size() == before)
      throw DatabaseError(cat("job ", ids.front(), " is missing from the store"), true);
  }
}

std::vector<SubmissionRef> bodies(Database& database, std::span<const JobId> ids, Bytes budget) {
  std::vector<SubmissionRef> found;
  std::map<std::int64_t, std::shared_ptr<const std::string>> environments;
  for (const JobId id : ids) {
    if (!found.empty() && id < found.back()->end()) continue;
    if (budget <= 0) break;
    const std::shared_ptr<Submission> submission = read_submission(database, id);
    if (!submission && found.empty())
      throw DatabaseError(cat("job ", id, " is missing from the store"), true);
    if (!submission) continue;
    if (const auto environment =
            database.value("SELECT environment FROM submissions WHERE first_id = ?", submission->first)) {
      auto& variables = environments[*environment];
      if (!variables) {
        variables = read_environment(database, *environment);
        budget -= std::ssize(*variables);
      }
      submission->environment = variables;
    }
    constexpr Bytes cost_of_a_row = kib;
    budget -= cost_of_a_row + std::ssize(submission->args);
    found.push_back(submission);
  }
  return found;
}

std::vector<Standing> standings(Database& database, std::span<const JobId> ids) {
  std::vector<Standing> found;
  OutcomeReader outcomes(database);
  for (const JobId id : ids) {
    if (const std::optional<OutcomeHeader>& header = outcomes.header(id)) {
      found.push_back({id, header->group, header->state});
    } else if (is_unfinished(database, id)) {
      if (const auto submission = find_submission(database, id))
        found.push_back({id, submission->group, State::running});
    }
  }
  return found;
}

std::vector<StoredJob> read(Database& database, std::span<const JobId>& ids, Bytes budget) {
  std::vector<StoredJob> jobs;
  OutcomeReader outcomes(database);
  SubmissionRef submission;
  for (; !ids.empty() && budget > 0; ids = ids.subspan(1)) {
    const JobId id = ids.front();
    std::optional<Attempt> outcome = outcomes.outcome(id);
    if (!outcome && !is_unfinished(database, id)) continue;
    if (!submission || id < submission->first || id >= submission->end())
      submission = read_submission(database, id);
    if (!submission) continue;

    StoredJob& job = jobs.emplace_back();
    job.id = id;
    job.group = submission->group;
    job.submitted_at = submission->submitted_at;
    job.options = submission->options;
    job.args = submission->args_of(id);
    job.outcome = std::move(outcome);
    constexpr Bytes cost_of_a_job = 400;
    budget -= cost_of_a_job + std::ssize(job.args) + std::ssize(job.options);
    if (job.outcome) {
      budget -= std::ssize(job.outcome->result) +
                (job.outcome->details ? std::ssize(job.outcome->details->error) : 0);
      if (job.outcome->number <= (job.outcome->started_at ? 1U : 0U)) continue;
    }
    for (Query row = database.query("SELECT record FROM attempts WHERE job = ? ORDER BY number DESC LIMIT ?",
                                    id, attempts_shown);
         row.next();) {
      std::string_view record = row.bytes(0);
      budget -= std::ssize(record);
      job.earlier.push_back(Attempt::unpack(record));
    }
    std::ranges::reverse(job.earlier);
  }
  return jobs;
}

Page scan(Database& database, const Selection& selection, JobId from, bool downward, std::size_t limit) {
  auto [lowest, highest] = bounds_of(database, selection);
  if (downward) {
    highest = std::min(highest, from);
  } else {
    lowest = std::max(lowest, from);
  }
  const auto wanted = [&](State state) {
    return std::ranges::find(selection.states, state) != selection.states.end();
  };

  Page page;
  constexpr int rows_per_slice = 4000;
  Query row = database.query(scan_sql(downward, wanted(State::succeeded)), lowest - jobs_per_row, highest);
  for (int rows = 0; row.next();) {
    const JobId first = std::max(row.get<JobId>(0), lowest);
    const JobId last = std::min(row.get<JobId>(0) + row.get(1) - 1, highest);
    if (first > last) continue;
    if (++rows > rows_per_slice || page.ids.size() >= limit) {
      page.resume = downward ? last : first;
      break;
    }
    if (!wanted(row.get<State>(3)) || (selection.groups && !selection.groups->contains(row.get<GroupId>(2))))
      continue;
    for (std::int64_t i = 0; i <= last - first; ++i) page.ids.push_back(downward ? last - i : first + i);
  }
  return page;
}

}  // namespace poold::reading
