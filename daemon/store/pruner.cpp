#include "daemon/store/pruner.hpp"

#include <algorithm>

#include "daemon/store/reading.hpp"

namespace poold {
namespace {

/// So many of a user's own commands in a pool stay whatever their age.
constexpr std::int64_t protected_commands = 1000;

bool never() {
  return false;
}

}  // namespace

void Pruner::prune(const Selection& selection, WallTime finished_before) {
  for (const Candidate& group :
       candidates(database_.query("SELECT id, kept_bytes, 0 FROM groups WHERE kept_jobs > 0"))) {
    if (selection.groups && !selection.groups->contains(group.id)) continue;
    for (const State state : selection.states) remove_oldest(group.id, state, finished_before, never);
    if (is_full()) return;
  }
}

void Pruner::retain(const RetentionRules& rules) {
  database_.run("DELETE FROM keys WHERE name IN (SELECT name FROM keys WHERE until < ? LIMIT 2000)",
                wall_now());
  pruned_.more = database_.value("SELECT changes()") == 2000;
  // One rule a slice, since each reads counters that are written at its end.
  by_age(rules.finished_before);
  if (pruned_.jobs == 0 && rules.most_jobs) by_count(*rules.most_jobs);
  if (pruned_.jobs == 0) by_size(rules.most_bytes);
  pruned_.more |= pruned_.jobs > 0 && pruned_.left.bytes > rules.most_bytes;
  pruned_.oldest =
      database_.value<WallTime>("SELECT min(oldest) FROM groups WHERE kept_jobs > 0 AND oldest <= newest");
}

Pruned Pruner::finish() {
  for (const auto& [first, submission] : touched_) trim_submission(submission);
  groups_.write(database_);
  return std::move(pruned_);
}

std::vector<Pruner::Candidate> Pruner::candidates(Query rows) {
  std::vector<Candidate> groups;
  while (rows.next()) groups.push_back({rows.get<GroupId>(0), rows.get(1), rows.get<bool>(2)});
  return groups;
}

void Pruner::by_age(WallTime finished_before) {
  for (const Candidate& group :
       candidates(database_.query("SELECT id, kept_bytes, handler = 'exec' AND batch = '' FROM groups WHERE "
                                  "kept_jobs > 0 AND oldest < ?",
                                  finished_before))) {
    const WallTime cutoff = std::min(finished_before, protected_since(group));
    for (const State state : final_states) remove_oldest(group.id, state, cutoff, never);
    if (is_full()) return;
    database_.run(
        "UPDATE groups SET oldest = (SELECT min(time) FROM ("
        "SELECT (SELECT min(finished_at) FROM outcomes WHERE grp = ?1 AND state = column1 AND finished_at >= "
        "?2) AS time "
        "FROM (VALUES (5), (6), (7)))) WHERE id = ?1",
        group.id, finished_before);
  }
}

/// Whoever takes the most room pays, so that a flood of jobs costs nobody else their history.
void Pruner::by_size(Bytes most) {
  const Bytes target = most - most / 32;
  const auto enough = [&] { return pruned_.left.bytes <= target; };
  if (enough()) return;
  const std::vector<Candidate> groups =
      candidates(database_.query("SELECT id, kept_bytes, handler = 'exec' AND batch = '' FROM groups WHERE "
                                 "kept_jobs > 0 ORDER BY kept_bytes DESC"));
  Bytes shell_bytes = 0;
  for (const Candidate& group : groups) shell_bytes += group.is_shell ? group.bytes : 0;

  for (const Candidate& group : groups) {
    // The disk comes first: once they nearly fill the limit by themselves, commands are not spared either.
    const WallTime cutoff = shell_bytes > most - most / 8 ? WallTime::max() : protected_since(group);
    for (const State state : {State::succeeded, State::cancelled, State::failed})
      remove_oldest(group.id, state, cutoff, enough);
    if (enough() || is_full()) break;
  }
  pruned_.more |= pruned_.jobs > 0 && !enough();
}

void Pruner::by_count(std::int64_t most) {
  std::vector<OutcomeHeader> rows;
  for (Query pool = database_.query(
           "SELECT pool, sum(kept_jobs) - ? AS excess FROM groups GROUP BY pool HAVING excess > 0", most);
       pool.next();) {
    Query row = database_.query(
        "SELECT first_id, count, grp, state, claimed, finished_at, bytes, has_files FROM outcomes "
        "WHERE grp IN (SELECT id FROM groups WHERE pool = ?) ORDER BY finished_at, first_id",
        pool.bytes(0));
    for (std::int64_t excess = pool.get(1); row.next() && row.get(1) <= excess; excess -= row.get(1)) {
      rows.push_back(OutcomeHeader::read(row));
    }
  }
  for (const OutcomeHeader& row : rows) remove(row);
}

WallTime Pruner::protected_since(const Candidate& group) {
  if (!group.is_shell) return WallTime::max();
  std::vector<std::pair<WallTime, std::int64_t>> newest;
  for (const State state : final_states) {
    Query row = database_.query(
        "SELECT finished_at, count FROM outcomes WHERE grp = ? AND state = ? ORDER BY finished_at DESC LIMIT "
        "?",
        group.id, state, protected_commands);
    while (row.next()) newest.emplace_back(row.get<WallTime>(0), row.get(1));
  }
  std::ranges::sort(newest, std::greater<>());
  for (std::int64_t jobs = 0; const auto& [finished_at, count] : newest) {
    jobs += count;
    if (jobs >= protected_commands) return finished_at;
  }
  return WallTime::min();
}

void Pruner::remove_oldest(GroupId group, State state, WallTime finished_before,
                           const std::function<bool()>& enough) {
  while (!enough() && !is_full()) {
    std::optional<OutcomeHeader> oldest;
    if (Query row = database_.query(
            "SELECT first_id, count, grp, state, claimed, finished_at, bytes, has_files FROM outcomes "
            "WHERE grp = ? AND state = ? AND finished_at < ? ORDER BY finished_at LIMIT 1",
            group, state, finished_before);
        row.next()) {
      oldest = OutcomeHeader::read(row);
    }
    if (!oldest) return;
    remove(*oldest);
  }
}

bool Pruner::is_full() {
  pruned_.more |= budget_ <= 0;
  return budget_ <= 0;
}

void Pruner::remove(const OutcomeHeader& row) {
  const JobId last = row.end() - 1;
  if (row.has_files) {
    const std::string records = outcome_records(database_, row.first);
    JobId id = row.first;
    for (std::string_view rest = records; !rest.empty(); ++id) {
      if (const Attempt attempt = Attempt::unpack(rest); attempt.file_bytes() > 0)
        pruned_.logs.emplace_back(id, attempt.number);
    }
  }
  for (Query attempt = database_.query(
           "SELECT job, number FROM attempts WHERE job BETWEEN ? AND ? AND file_bytes > 0", row.first, last);
       attempt.next();) {
    pruned_.logs.emplace_back(attempt.get<JobId>(0), attempt.get<std::uint32_t>(1));
  }
  database_.run("DELETE FROM attempts WHERE job BETWEEN ? AND ?", row.first, last);
  database_.run("DELETE FROM outcomes WHERE first_id = ?", row.first);
  if (row.state != State::succeeded)
    database_.run("UPDATE dependencies SET broken = 1 WHERE parent BETWEEN ? AND ?", row.first, last);

  constexpr Bytes cost_of_a_row = 2 * kib;
  for (JobId id = row.first; id < row.end(); budget_ -= cost_of_a_row) {
    std::optional<SubmissionHeader> submission = find_submission(database_, id);
    id = submission ? submission->end() : id + 1;
    if (submission) touched_.try_emplace(submission->first, std::move(*submission));
  }
  groups_.drop(row);
  budget_ -= row.bytes;
  pruned_.jobs += row.count;
  pruned_.left.jobs -= row.count;
  pruned_.left.bytes -= row.bytes;
  if (row.state == State::failed && !row.claimed)
    pruned_.unclaimed_failures.emplace_back(row.group, row.count);
}

/// Drops the args of the jobs that are gone, and the row with the last of them.
void Pruner::trim_submission(const SubmissionHeader& submission) {
  std::vector<JobId> left;
  each_unfinished_id(database_, submission.first, submission.end(), [&](JobId id) { left.push_back(id); });
  for (Query row =
           database_.query("SELECT first_id, count FROM outcomes WHERE first_id < ? ORDER BY first_id DESC",
                           submission.end());
       row.next() && row.get<JobId>(0) + row.get(1) > submission.first;) {
    for (std::int64_t i = 0; i < row.get(1); ++i) left.push_back(row.get<JobId>(0) + i);
  }

  if (!left.empty()) {
    std::ranges::sort(left);
    const SubmissionRef whole = read_submission(database_, submission.first);
    Submission trimmed;
    for (JobId id = whole->first; id < whole->end(); ++id)
      trimmed.add(std::ranges::binary_search(left, id) ? whole->args_of(id) : "");
    database_.run("UPDATE submissions SET args = ? WHERE first_id = ?", Blob{trimmed.args}, submission.first);
    return;
  }
  database_.run("DELETE FROM submissions WHERE first_id = ?", submission.first);
  database_.run(
      "INSERT INTO meta VALUES ('pruned_until', ?1) ON CONFLICT (name) DO UPDATE SET value = max(value, ?1)",
      submission.end());
  for (const JobId parent : parents_in(submission.options)) {
    database_.run("DELETE FROM dependencies WHERE parent = ? AND submission = ?", parent, submission.first);
  }
  if (submission.environment) {
    database_.run(
        "DELETE FROM environments WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM submissions WHERE environment "
        "= ?1)",
        submission.environment);
  }
}

void Pruner::fold_old_batches(Database& database, WallTime finished_before) {
  std::set<std::string> with_unfinished;
  reading::each_unfinished(database,
                           [&](const Unfinished& jobs) { with_unfinished.insert(cat(jobs.group)); });
  const Strings busy(with_unfinished.begin(), with_unfinished.end());
  database.script(
      cat("CREATE TEMP TABLE old AS SELECT * FROM groups WHERE batch != '' AND kept_jobs = 0 AND id NOT IN (",
          join(busy, ","), ") AND newest < ", finished_before.time_since_epoch().count(), R"sql(;
      DELETE FROM groups WHERE id IN (SELECT id FROM old);
      DELETE FROM old WHERE pool = batch;  -- A batch's own pool goes with it.
      INSERT INTO groups (handler, pool, batch, owner)
        SELECT handler, pool, '', owner FROM old EXCEPT SELECT handler, pool, batch, owner FROM groups;
      UPDATE groups SET succeeded = succeeded + s, failed = failed + f, cancelled = cancelled + c
        FROM (SELECT handler AS h, pool AS p, owner AS o, sum(succeeded) AS s, sum(failed) AS f, sum(cancelled) AS c
              FROM old GROUP BY 1, 2, 3)
        WHERE batch = '' AND handler = h AND pool = p AND owner = o;
      DROP TABLE old;)sql"));
}

}  // namespace poold
