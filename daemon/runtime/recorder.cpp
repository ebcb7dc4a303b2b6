#include "daemon/runtime/recorder.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold {

/// The error's own text is left out: a handler may have put args in it.
void Recorder::log_attempt(JobId id, const Group& group, State state, const Attempt& attempt) const {
  if (attempt.state == State::succeeded && !logs_successes_) return;
  const log::Level level = attempt.state == State::failed ? log::Level::warn : log::Level::debug;
  if (!log::is_on(level)) return;
  std::string message = cat("attempt ", attempt.number, ' ', name_of(attempt.state));
  if (attempt.state == State::failed) append_all(message, " (", name_of(attempt.reason), ')');
  if (!is_final(state)) message += "; it will run again";
  log::write(level, message, {id, group.key.handler, group.pool->name});
}

void Recorder::record_attempt(JobId id, const Group& group, State state, Attempt& attempt) {
  std::vector<Ended>& ended = engine_.scheduler.ended();
  if (is_final(state)) {
    attempt.state = ended.front().state;
    attempt.reason = ended.front().reason;
    record_outcome(ended.front(), attempt);
    ended.erase(ended.begin());
    if (!ended.empty()) record_ended(attempt.finished_at);
  } else {
    Changes& changes = engine_.journal(group).record();
    EarlierAttempt& earlier =
        changes.attempts.emplace_back(EarlierAttempt{id, attempt.number, attempt.file_bytes(), {}});
    attempt.pack(earlier.record);
    changes.bytes += std::ssize(earlier.record);
    record_marks(id);
    announce_attempt_end(id, group, state, attempt);
  }
  engine_.meter.count_attempt(group, attempt);
  log_attempt(id, group, state, attempt);
}

void Recorder::announce_attempt_end(JobId id, const Group& group, State state, const Attempt& attempt) const {
  engine_.events.of_job(id, group, state, attempt.number, attempt.reason);
  engine_.watchers.of_job(id, group, [](Watcher& watcher) { watcher.on_attempt_end(); });
}

void Recorder::record_ended(WallTime now) {
  std::vector<Ended> ended = std::exchange(engine_.scheduler.ended(), {});
  std::ranges::sort(ended, {}, &Ended::id);
  for (const Ended& job : ended) {
    Attempt outcome;
    outcome.number = job.attempts;
    outcome.state = job.state;
    outcome.finished_at = now;
    if (job.reason == Reason::dependency) {
      outcome.fail(job.reason, cat("job ", job.culprit, ", which it was to follow, did not succeed"));
    }
    record_outcome(job, outcome);
  }
}

void Recorder::record_marks(JobId id) {
  if (is_shared(id)) return;
  const Job& job = *engine_.scheduler.jobs().find(id);
  engine_.journal(*job.spec->group).record().marks[id] = engine_.scheduler.marks_of(id, job);
}

void Recorder::record_outcome(const Ended& job, const Attempt& outcome) {
  Group& group = *job.spec->group;
  const bool claimed = is_claimed(job);
  if (job.state == State::failed && !claimed) group.count([](Tally& tally) { ++tally.unclaimed_failures; });
  if (job.state == State::failed && group.batch != nullptr && group.batch->halted)
    engine_.batches.save(*group.batch);
  if (job.state != State::succeeded) {
    if (const auto failures = late_failures_.lock()) failures->insert(job.id);
  }

  Changes& changes = engine_.journal(group).record();
  OutcomeRow* row = changes.outcomes.empty() ? nullptr : &changes.outcomes.back();
  if (row == nullptr || row->first + row->count != job.id || row->group != group.id ||
      row->state != job.state || row->claimed != claimed || row->count == jobs_per_row ||
      static_cast<Bytes>(row->records.size()) + row->other_bytes > 4 * Bytes{bytes_per_row}) {
    row = &changes.outcomes.emplace_back();
    row->first = job.id;
    row->group = group.id;
    row->state = job.state;
    row->claimed = claimed;
  }
  const std::size_t size_before = row->records.size();
  outcome.pack(row->records);
  changes.bytes += static_cast<Bytes>(row->records.size() - size_before);
  ++row->count;
  row->finished_at = outcome.finished_at;
  row->other_bytes += job.bytes + outcome.file_bytes();
  row->has_files |= outcome.file_bytes() > 0;
  row->has_history |= job.attempts > (outcome.started_at ? 1 : 0);

  if (const Duration held = job.spec->options.key_for;
      held > Duration::zero() && job.state == State::succeeded) {
    changes.keys.push_back({Keys::full_name(*job.spec), job.id, outcome.finished_at + held});
  }
  announce_end(job, outcome);
}

bool Recorder::is_claimed(const Ended& job) const {
  bool claimed = false;
  if (job.state == State::failed)
    engine_.watchers.of_job(job.id, *job.spec->group,
                            [&](const Watcher& watcher) { claimed |= watcher.claims_outcomes(); });
  return claimed;
}

void Recorder::announce_end(const Ended& job, const Attempt& outcome) const {
  const Group& group = *job.spec->group;
  engine_.meter.count_end(group, job.state);
  engine_.events.of_job(job.id, group, job.state, job.attempts, job.reason);
  engine_.watchers.of_job(job.id, group, [&](Watcher& watcher) { watcher.on_end(job, outcome); });
}

void Recorder::count_saved(const Changes& changes) {
  logs_successes_ = log::is_on(log::Level::debug);
  for (const OutcomeRow& row : changes.outcomes) {
    engine_.catalog().group(row.group).count(
        [&](Tally& tally) { tally.unsaved[raw(row.state)] -= row.count; });
  }
}

std::shared_ptr<void> Recorder::remember_failures() {
  auto failures = late_failures_.lock();
  if (!failures) late_failures_ = failures = std::make_shared<std::unordered_set<JobId>>();
  return failures;
}

}  // namespace poold
