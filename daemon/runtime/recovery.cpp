#include "daemon/runtime/recovery.hpp"

#include <sys/stat.h>

#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/job_options.hpp"

namespace poold {
namespace {

struct CutOff {
  std::uint32_t attempt = 0;
  std::optional<WallTime> started_at;
};

/// The store knows of the attempts that it had to be sure of; the ledger, of the rest.
std::map<JobId, CutOff> find_cut_off(const Ledger& ledger, const Snapshot& snapshot) {
  std::map<JobId, CutOff> found;
  for (const auto& [id, marks] : snapshot.marks) {
    if (marks.running) found[id] = {marks.attempts, std::nullopt};
  }
  for (const Ledger::Entry* entry : ledger.leftovers()) {
    const auto marks = snapshot.marks.find(entry->job);
    const std::uint32_t ended =
        marks == snapshot.marks.end() ? 0 : marks->second.attempts - (marks->second.running ? 1 : 0);
    if (entry->attempt > ended) found[entry->job] = {entry->attempt, WallTime{Duration{entry->started}}};
  }
  return found;
}

void settle_cut_off(Engine& engine, JobId id, const CutOff& cut, Marks marks, Now now) {
  const Job& job = *engine.scheduler.jobs().find(id);
  const Group& group = *job.spec->group;
  const bool once_only =
      marks.running == OnInterrupt::fail || group.policy(job.spec->options).on_interrupt == OnInterrupt::fail;
  marks.attempts = cut.attempt;
  marks.due.reset();
  engine.scheduler.restore_marks(id, marks);

  Attempt attempt;
  attempt.number = cut.attempt;
  attempt.started_at = cut.started_at.value_or(now.wall);
  attempt.finished_at = now.wall;
  attempt.fail(Reason::interrupted,
               marks.crashes + 1 < Scheduler::fatal_crashes
                   ? "the daemon died while the job ran"
                   : cat("the daemon died under this job ", Scheduler::fatal_crashes, " times in a row"));
  for (const Stream stream : both_streams) {
    struct stat status{};
    if (::stat(engine.disk_logs.file(id, cut.attempt, stream).c_str(), &status) != 0) continue;
    attempt.detail().output[raw(stream)].file_size = status.st_size;
  }
  const State state =
      engine.scheduler.admit_after_crash(id, once_only ? OnInterrupt::fail : OnInterrupt::requeue, now);
  engine.recorder.record_attempt(id, group, state, attempt);
}

}  // namespace

JobId first_free_id(const Ledger& ledger, const Snapshot& snapshot) {
  JobId next = snapshot.next_id;
  for (const Ledger::Entry* entry : ledger.leftovers()) {
    if (entry->refuses(entry->job)) next = std::max(next, JobId{entry->started});
  }
  return next;
}

void recover_jobs(Engine& engine, const Snapshot& snapshot) {
  Scheduler& scheduler = engine.scheduler;
  const Now now = read_clocks();
  for (const HeldKey& key : snapshot.keys) {
    scheduler.keys().claim(key.name, key.id);
    scheduler.keys().release_at(key.name, key.id, key.until);
  }

  const std::map<JobId, CutOff> cut_off = find_cut_off(engine.ledger, snapshot);
  std::vector<Ledger::Entry*> refusals = engine.ledger.leftovers();
  std::erase_if(refusals, [](const Ledger::Entry* entry) { return !entry->refuses(entry->job); });
  const auto was_refused = [&](JobId id) {
    return std::ranges::any_of(refusals, [&](const Ledger::Entry* entry) { return entry->refuses(id); });
  };
  SpecCache specs(engine.catalog());
  std::vector<JobId> deferred;
  Store& store = engine.disk.store();
  store.each_unfinished([&](const Unfinished& jobs) {
    const SpecRef& spec = specs.get(jobs.group, jobs.options);
    std::optional<JobId> failed_parent;
    for (const Standing& parent : store.standings(spec->options.after)) {
      if (parent.state > State::succeeded) failed_parent = parent.id;
    }
    // Their wait goes on from where it was.
    const Duration waited = now.wall - std::max(jobs.submitted_at, spec->options.due.value_or(WallTime{}));
    const Now queued{now.mono - (spec->follows_others() ? Duration{} : std::max(waited, Duration{})),
                     now.wall};
    for (const JobId id : jobs.ids) {
      scheduler.reserve(id, spec, jobs.bytes_each, failed_parent);
      // A job that may end now waits until those that depend on it are known.
      if (failed_parent || snapshot.marks.contains(id) || cut_off.contains(id) || was_refused(id)) {
        deferred.push_back(id);
      } else {
        scheduler.admit(id, queued);
      }
    }
  });
  if (!snapshot.groups.empty()) engine.meter.note_activity();

  std::int64_t interrupted = 0;
  for (const JobId id : deferred) {
    const auto stored = snapshot.marks.find(id);
    Marks marks = stored == snapshot.marks.end() ? Marks{} : stored->second;
    marks.cancelling |= was_refused(id);
    if (const auto cut = cut_off.find(id); cut != cut_off.end()) {
      settle_cut_off(engine, id, cut->second, marks, now);
      ++interrupted;
    } else {
      scheduler.restore_marks(id, marks);
      scheduler.admit(id, now);
      engine.recorder.record_ended(now.wall);
    }
  }
  if (interrupted > 0) log::warn("the last daemon died with ", counted(interrupted, "job"), " running");
  engine.disk.when_saved([&engine](const Error* failure) {
    if (failure == nullptr) engine.ledger.clear_leftovers();
  });
}

}  // namespace poold
