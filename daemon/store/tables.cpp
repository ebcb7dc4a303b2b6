#include "daemon/store/tables.hpp"

#include <algorithm>
#include <bit>

#include "proto/json_view.hpp"

namespace poold {
namespace {

constexpr std::int64_t block_size = 64;

}  // namespace

void UnfinishedEdits::edit(JobId first, std::int64_t count, Blocks& blocks) {
  for (std::int64_t id = raw(first), end = id + count; id < end;) {
    const std::int64_t offset = id % block_size;
    const std::int64_t width = std::min(block_size - offset, end - id);
    blocks[id / block_size] |= ~std::uint64_t{0} >> (block_size - width) << offset;
    id += width;
  }
}

void UnfinishedEdits::write(Database& database) const {
  for (const auto& [block, bits] : added_) {
    database.run("INSERT INTO unfinished VALUES (?1, ?2) ON CONFLICT (block) DO UPDATE SET bits = bits | ?2",
                 block, bits);
  }
  for (auto entry = removed_.begin(); entry != removed_.end(); ++entry) {
    const auto [block, bits] = *entry;
    if (~bits != 0) {
      database.run("UPDATE unfinished SET bits = bits & ?2 WHERE block = ?1", block, ~bits);
      database.run("DELETE FROM unfinished WHERE block = ? AND bits = 0", block);
      continue;
    }
    for (auto next = std::next(entry);
         next != removed_.end() && next->first == entry->first + 1 && ~next->second == 0;) {
      entry = next++;
    }
    database.run("DELETE FROM unfinished WHERE block BETWEEN ? AND ?", block, entry->first);
  }
}

void each_unfinished_id(Database& database, JobId first, JobId end, const std::function<void(JobId)>& visit) {
  Query row = database.query("SELECT block, bits FROM unfinished WHERE block BETWEEN ? AND ?",
                             raw(first) / block_size, (raw(end) - 1) / block_size);
  while (row.next()) {
    const JobId base{row.get(0) * block_size};
    for (auto bits = row.get<std::uint64_t>(1); bits != 0; bits &= bits - 1) {
      const JobId id = base + std::countr_zero(bits);
      if (id >= first && id < end) visit(id);
    }
  }
}

bool is_unfinished(Database& database, JobId id) {
  return database.value("SELECT bits >> ? & 1 FROM unfinished WHERE block = ?", raw(id) % block_size,
                        raw(id) / block_size) == 1;
}

OutcomeHeader OutcomeHeader::read(const Query& row) {
  const auto state = row.get<State>(3);
  if (!is_final(state) || state > State::cancelled) throw DatabaseError("a stored outcome is damaged", true);
  return {row.get<JobId>(0), row.get(1),           row.get<GroupId>(2), state,
          row.get<bool>(4),  row.get<WallTime>(5), row.get(6),          row.get<bool>(7)};
}

std::optional<OutcomeHeader> find_outcome(Database& database, JobId id) {
  Query row = database.query(
      "SELECT first_id, count, grp, state, claimed, finished_at, bytes, has_files FROM outcomes "
      "WHERE first_id <= ? ORDER BY first_id DESC LIMIT 1",
      id);
  if (!row.next()) return std::nullopt;
  const OutcomeHeader header = OutcomeHeader::read(row);
  return id < header.end() ? std::optional(header) : std::nullopt;
}

std::string outcome_records(Database& database, JobId first) {
  Query row = database.query("SELECT records FROM outcomes WHERE first_id = ?", first);
  return std::string(row.next() ? row.bytes(0) : "");
}

void insert_outcome(Database& database, const OutcomeHeader& header, std::string_view records) {
  database.run("INSERT INTO outcomes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", header.first, header.count,
               header.group, header.state, header.claimed, header.finished_at, header.bytes, header.has_files,
               Blob{records});
}

std::optional<SubmissionHeader> find_submission(Database& database, JobId id) {
  Query row = database.query(
      "SELECT first_id, count, grp, length(args), environment, options FROM submissions "
      "WHERE first_id <= ? ORDER BY first_id DESC LIMIT 1",
      id);
  if (!row.next() || id >= row.get<JobId>(0) + row.get(1)) return std::nullopt;
  return SubmissionHeader{row.get<JobId>(0), row.get(1),   row.get<GroupId>(2),
                          row.get(3),        row.maybe(4), std::string(row.bytes(5))};
}

std::shared_ptr<Submission> read_submission(Database& database, JobId id) {
  Query row = database.query(
      "SELECT first_id, count, grp, submitted_at, options, args FROM submissions "
      "WHERE first_id <= ? ORDER BY first_id DESC LIMIT 1",
      id);
  if (!row.next() || id >= row.get<JobId>(0) + row.get(1)) return nullptr;
  auto submission = std::make_shared<Submission>();
  submission->first = row.get<JobId>(0);
  submission->group = row.get<GroupId>(2);
  submission->submitted_at = row.get<WallTime>(3);
  submission->options = row.bytes(4);
  submission->args = row.bytes(5);
  for (std::size_t end = 0; (end = submission->args.find('\n', end)) != std::string::npos;) {
    submission->ends.push_back(static_cast<std::uint32_t>(++end));
  }
  if (submission->count() != row.get(1))
    throw DatabaseError(cat("the stored args of job ", id, " are damaged"), true);
  return submission;
}

std::vector<JobId> parents_in(std::string_view options) {
  std::vector<JobId> parents;
  if (const JsonView after = JsonView(options)["after"]) {
    for (const JsonView parent : after.items()) parents.push_back(JobId{parent.integer()});
  }
  return parents;
}

GroupEdits::Edit& GroupEdits::count(const OutcomeHeader& row, std::int64_t sign) {
  Edit& edit = edits_[row.group];
  edit.kept.jobs += sign * row.count;
  edit.kept.bytes += sign * row.bytes;
  if (row.state == State::failed && !row.claimed) edit.tally.unclaimed_failures += sign * row.count;
  return edit;
}

void GroupEdits::keep(const OutcomeHeader& row) {
  Edit& edit = count(row, +1);
  edit.first_job = std::min(edit.first_job, row.first);
  edit.last_job = std::max(edit.last_job, row.end() - 1);
  edit.oldest = std::min(edit.oldest, row.finished_at);
  edit.newest = std::max(edit.newest, row.finished_at);
}

void GroupEdits::drop(const OutcomeHeader& row) {
  count(row, -1);
}

Usage GroupEdits::write(Database& database) const {
  Usage change;
  for (const auto& [group, edit] : edits_) {
    database.run(
        "UPDATE groups SET succeeded = succeeded + ?2, failed = failed + ?3, cancelled = cancelled + ?4, "
        "unclaimed = unclaimed + ?5, kept_jobs = kept_jobs + ?6, "
        "kept_bytes = kept_bytes + ?7, first_job = min(ifnull(first_job, ?8), ?8), "
        "last_job = max(ifnull(last_job, ?9), ?9), oldest = min(ifnull(oldest, ?10), ?10), "
        "newest = max(ifnull(newest, ?11), ?11) WHERE id = ?1",
        group, edit.tally[State::succeeded], edit.tally[State::failed], edit.tally[State::cancelled],
        edit.tally.unclaimed_failures, edit.kept.jobs, edit.kept.bytes, edit.first_job, edit.last_job,
        edit.oldest, edit.newest);
    change.jobs += edit.kept.jobs;
    change.bytes += edit.kept.bytes;
  }
  return change;
}

}  // namespace poold
