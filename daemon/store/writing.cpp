#include "daemon/store/writing.hpp"

#include <algorithm>
#include <set>

namespace poold {
namespace {

/// The two rows and their index entries.
constexpr Bytes row_overhead = 128;

/// FNV-1a, since the value is stored and std::hash may differ between builds.
std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3U;
  return hash;
}

std::optional<std::int64_t> intern_environment(Database& database, const std::string* variables) {
  if (variables == nullptr) return std::nullopt;
  const std::uint64_t hash = stable_hash(*variables);
  const Blob blob{*variables};
  if (const auto id =
          database.value("SELECT id FROM environments WHERE hash = ? AND variables = ?", hash, blob))
    return id;
  database.run("INSERT INTO environments (hash, variables) VALUES (?, ?)", hash, blob);
  return database.value("SELECT last_insert_rowid()");
}

void write_submissions(Database& database, const Changes& changes, UnfinishedEdits& unfinished) {
  std::optional<GroupId> known_group;
  const std::string* known_variables = nullptr;
  std::optional<std::int64_t> environment;
  for (const auto& row : changes.submissions) {
    if (std::exchange(known_group, row->group) != row->group) {
      const GroupKey& key = row->spec->group->key;
      database.run("INSERT OR IGNORE INTO groups (id, handler, pool, batch, owner) VALUES (?, ?, ?, ?, ?)",
                   row->group, key.handler, key.pool, key.batch, key.owner);
    }
    if (std::exchange(known_variables, row->environment.get()) != row->environment.get()) {
      environment = intern_environment(database, known_variables);
    }
    database.run("INSERT INTO submissions VALUES (?, ?, ?, ?, ?, ?, ?)", row->first, row->count(), row->group,
                 row->submitted_at, environment, row->options, Blob{row->args});
    for (const JobId parent : row->spec->options.after) {
      database.run("INSERT INTO dependencies VALUES (?, ?, 0)", parent, row->first);
    }
    unfinished.add(row->first, row->count());
  }
}

void write_outcome(Database& database, const OutcomeRow& row, UnfinishedEdits& unfinished,
                   GroupEdits& groups) {
  OutcomeHeader header{row.first,
                       row.count,
                       row.group,
                       row.state,
                       row.claimed,
                       row.finished_at,
                       row_overhead + row.other_bytes + std::ssize(row.records),
                       row.has_files};
  const JobId last = header.end() - 1;
  if (row.has_history) {
    header.bytes +=
        database
            .value("SELECT sum(file_bytes + length(record)) FROM attempts WHERE job BETWEEN ? AND ?",
                   row.first, last)
            .value_or(0);
  }
  insert_outcome(database, header, row.records);
  database.run("DELETE FROM marks WHERE job BETWEEN ? AND ?", row.first, last);
  unfinished.remove(row.first, row.count);
  groups.add_ended(row.group, row.state, row.count);
  groups.keep(header);
}

void write_marks(Database& database, JobId id, const Marks& marks) {
  database.run("REPLACE INTO marks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", id, marks.attempts, marks.failures,
               marks.crashes, marks.due, marks.priority, marks.running, marks.cancelling);
}

void write_attempt(Database& database, JobId id, std::uint32_t number, Bytes file_bytes,
                   std::string_view record) {
  database.run("REPLACE INTO attempts VALUES (?, ?, ?, ?)", id, number, file_bytes, Blob{record});
}

void write_setting(Database& database, const Setting& setting) {
  if (setting.value.empty()) {
    database.run("DELETE FROM settings WHERE kind = ? AND name = ?", setting.kind, setting.name);
  } else {
    database.run("REPLACE INTO settings VALUES (?, ?, ?)", setting.kind, setting.name, setting.value);
  }
}

/// Takes jobs out of their outcome rows, and writes back what is left of each row once, at the end.
class Reopener {
 public:
  Reopener(Database& database, std::vector<Reopened>& reopened) : database_(database), reopened_(reopened) {}

  /// By rising id, so that a job's parents have been dealt with before it.
  void run(std::span<const JobId> asked, const Selection& allowed) {
    std::set<JobId> pending(asked.begin(), asked.end());
    while (!pending.empty()) {
      const JobId id = pending.extract(pending.begin()).value();
      Row* row = row_of(id);
      if (row == nullptr || row->header.state == State::succeeded) continue;
      if (allowed.groups && !allowed.groups->contains(row->header.group)) continue;
      if (!reopen(id, *row, std::ranges::binary_search(asked, id))) continue;
      Query child = database_.query(
          "SELECT first_id, count FROM dependencies JOIN submissions ON first_id = submission WHERE parent = "
          "?",
          id);
      while (child.next()) {
        for (std::int64_t i = 0; i < child.get(1); ++i) pending.insert(child.get<JobId>(0) + i);
      }
    }
  }

  Usage write() {
    for (const auto& [first, row] : rows_) {
      if (std::ranges::any_of(row.records, &std::string_view::empty)) rewrite(row);
    }
    unfinished_.write(database_);
    return groups_.write(database_);
  }

 private:
  struct Row {
    OutcomeHeader header;
    std::string packed;
    /// Empty for a job that has been taken out.
    std::vector<std::string_view> records;

    std::string_view& record(JobId id) { return records[static_cast<std::size_t>(id - header.first)]; }
  };

  Row* row_of(JobId id) {
    if (const auto after = rows_.upper_bound(id);
        after != rows_.begin() && id < std::prev(after)->second.header.end()) {
      return &std::prev(after)->second;
    }
    const std::optional<OutcomeHeader> header = find_outcome(database_, id);
    if (!header) return nullptr;
    Row& row = rows_[header->first];
    row.header = *header;
    if (header->state == State::succeeded) return &row;
    row.packed = outcome_records(database_, header->first);
    row.records = Attempt::split(row.packed, header->count);
    return &row;
  }

  std::optional<JobId> failed_parent(const SubmissionHeader& submission) {
    for (const JobId parent : parents_in(submission.options)) {
      Row* row = row_of(parent);
      if (row == nullptr &&
          database_.value("SELECT broken FROM dependencies WHERE parent = ? AND submission = ?", parent,
                          submission.first) == 1) {
        return parent;
      }
      if (row != nullptr && row->header.state != State::succeeded && !row->record(parent).empty())
        return parent;
    }
    return std::nullopt;
  }

  bool reopen(JobId id, Row& row, bool was_asked) {
    std::string_view rest = row.record(id);
    const Attempt outcome = Attempt::unpack(rest);
    if (!was_asked && outcome.reason != Reason::dependency) return false;
    if (!submission_ || id >= submission_->end()) submission_ = find_submission(database_, id);
    if (!submission_) return false;
    const std::optional<JobId> doom = failed_parent(*submission_);
    if (doom && !was_asked) return false;

    if (outcome.started_at)
      write_attempt(database_, id, outcome.number, outcome.file_bytes(), row.record(id));
    if (outcome.number > 0) write_marks(database_, id, {.attempts = outcome.number});
    row.record(id) = {};
    unfinished_.add(id, 1);
    groups_.add_ended(row.header.group, row.header.state, -1);
    reopened_.push_back({id, row.header.group, submission_->options,
                         static_cast<std::uint32_t>(submission_->args_size / submission_->count),
                         outcome.number, row.header.state, row.header.claimed, doom});
    return true;
  }

  void rewrite(const Row& row) {
    database_.run("DELETE FROM outcomes WHERE first_id = ?", row.header.first);
    groups_.drop(row.header);
    for (std::size_t next = 0; next < row.records.size(); ++next) {
      OutcomeHeader part = row.header;
      part.first = row.header.first + static_cast<std::int64_t>(next);
      std::string records;
      for (part.count = 0; next < row.records.size() && !row.records[next].empty(); ++part.count) {
        records += row.records[next++];
      }
      if (part.count == 0) continue;
      part.bytes = row.header.bytes * part.count / row.header.count;
      insert_outcome(database_, part, records);
      groups_.keep(part);
    }
  }

  Database& database_;
  std::vector<Reopened>& reopened_;
  std::map<JobId, Row> rows_;
  std::optional<SubmissionHeader> submission_;
  UnfinishedEdits unfinished_;
  GroupEdits groups_;
};

}  // namespace

Usage write_changes(Database& database, const Changes& changes) {
  UnfinishedEdits unfinished;
  GroupEdits groups;
  write_submissions(database, changes, unfinished);
  // Before the outcomes, which remove a job's marks and count its attempts.
  for (const auto& [id, marks] : changes.marks) write_marks(database, id, marks);
  for (const EarlierAttempt& attempt : changes.attempts) {
    write_attempt(database, attempt.id, attempt.number, attempt.file_bytes, attempt.record);
  }
  for (const OutcomeRow& row : changes.outcomes) write_outcome(database, row, unfinished, groups);
  for (const HeldKey& key : changes.keys)
    database.run("REPLACE INTO keys VALUES (?, ?, ?)", Blob{key.name}, key.id, key.until);
  for (const Setting& setting : changes.settings) write_setting(database, setting);
  for (const Setting& setting : changes.schedule_runs) write_setting(database, setting);
  if (changes.next_id) database.run("REPLACE INTO meta VALUES ('reserved_until', ?)", *changes.next_id);
  unfinished.write(database);
  return groups.write(database);
}

Usage reopen_jobs(Database& database, std::span<const JobId> ids, const Selection& allowed,
                  std::vector<Reopened>& reopened) {
  Reopener reopener(database, reopened);
  reopener.run(ids, allowed);
  return reopener.write();
}

}  // namespace poold
