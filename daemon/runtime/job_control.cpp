#include "daemon/runtime/job_control.hpp"

#include <ranges>

#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/job_options.hpp"

namespace poold {
namespace {

/// Goes through the ids in slices, first in the disk's store and then in the one in memory.
struct Retry : std::enable_shared_from_this<Retry> {
  Retry(Engine& runtime, std::vector<JobId> wanted, Selection selection, Then<std::int64_t> answer)
      : engine(runtime), ids(std::move(wanted)), allowed(std::move(selection)), then(std::move(answer)) {}

  void step() {
    if (done == ids.size() && journal->is_durable() && !engine.memory.is_unused()) {
      journal = &engine.memory;
      done = 0;
    }
    if (done == ids.size() || engine.shutdown.has_begun()) return then(count);
    constexpr std::size_t ids_per_slice = 2048;
    std::vector<JobId> slice;
    for (; done < ids.size() && slice.size() < ids_per_slice; ++done) {
      if (!revived_early.contains(ids[done])) slice.push_back(ids[done]);
    }
    journal->when_tried([self = shared_from_this(), slice,
                         memory = engine.recorder.remember_failures()](const Error* failure) {
      if (failure != nullptr) return self->then(*failure);
      self->journal->ask<std::vector<Reopened>>(
          [slice, allowed = &self->allowed](Store& store) { return store.reopen(slice, *allowed); },
          [self, memory](Result<std::vector<Reopened>> result) {
            if (const Error* refusal = result.error()) return self->then(*refusal);
            self->restore(result.value());
            self->step();
          });
    });
  }

  void restore(const std::vector<Reopened>& jobs) {
    Scheduler& scheduler = engine.scheduler;
    SpecCache specs(engine.catalog());
    for (const Reopened& job : jobs) {
      const SpecRef& spec = specs.get(job.group, job.options);
      spec->group->count([&](Tally& tally) {
        --tally[job.was];
        if (job.was == State::failed && !job.claimed) --tally.unclaimed_failures;
      });
      if (done < ids.size() && job.id >= ids[done]) revived_early.insert(job.id);
      if (spec->group->batch != nullptr) engine.batches.set_halted(*spec->group->batch, false);
      std::optional<JobId> failed_parent = job.failed_parent;
      for (const JobId parent : spec->options.after) {
        if (scheduler.jobs().find(parent) == nullptr && engine.recorder.failed_lately(parent))
          failed_parent = parent;
      }
      scheduler.reserve(job.id, spec, job.bytes, failed_parent);
      if (job.attempts > 0) scheduler.restore_marks(job.id, {.attempts = job.attempts});
    }
    const Now now = read_clocks();
    for (const Reopened& job : jobs) scheduler.admit(job.id, now);
    engine.recorder.record_ended(now.wall);
    engine.dispatcher.wake();
    engine.meter.note_activity();
    count += std::ssize(jobs);
  }

  Engine& engine;
  std::vector<JobId> ids;
  Selection allowed;
  Then<std::int64_t> then;
  Journal* journal = &engine.disk;
  /// Dependents that came back with their parent, and must not again in their own turn.
  std::unordered_set<JobId> revived_early;
  std::size_t done = 0;
  std::int64_t count = 0;
};

std::int64_t cancel_slice(Engine& engine, std::span<const JobId> ids) {
  const Now now = read_clocks();
  std::int64_t count = 0;
  // From the last, so that a job which was named is cancelled, not failed through its parent.
  for (const JobId id : ids | std::views::reverse) {
    if (!engine.scheduler.cancel(id, now)) continue;
    ++count;
    Run* run = engine.dispatcher.find(id);
    if (run == nullptr) continue;
    engine.recorder.record_ended(now.wall);
    engine.recorder.record_marks(id);
    engine.dispatcher.stop(*run, StopCause::cancel);
  }
  engine.recorder.record_ended(now.wall);
  engine.dispatcher.wake();
  return count;
}

struct Cancel : std::enable_shared_from_this<Cancel> {
  Cancel(Engine& runtime, std::vector<JobId> wanted, Then<std::int64_t> answer)
      : engine(runtime), ids(std::move(wanted)), then(std::move(answer)) {
    const Group* last = nullptr;
    for (const JobId id : ids) {
      const Job* job = engine.scheduler.jobs().find(id);
      if (job != nullptr && std::exchange(last, job->spec->group) != job->spec->group)
        held.insert(last->pool);
    }
    for (Pool* pool : held) engine.scheduler.change_holds(*pool, +1);
  }

  void step() {
    constexpr std::size_t ids_per_slice = 4096;
    const std::size_t size = std::min(ids.size(), ids_per_slice);
    count += cancel_slice(engine, std::span(ids).last(size));
    ids.resize(ids.size() - size);
    if (!ids.empty()) return engine.loop.post([self = shared_from_this()] { self->step(); });
    for (Pool* pool : held) engine.scheduler.change_holds(*pool, -1);
    then(count);
  }

  Engine& engine;
  std::vector<JobId> ids;
  Then<std::int64_t> then;
  std::unordered_set<Pool*> held;
  std::int64_t count = 0;
};

/// What follows the work on the daemon's own jobs.
Then<std::int64_t> then_shared(Engine& engine, std::vector<JobId> ids,
                               void (SharedPool::*deed)(std::vector<JobId>, Then<std::int64_t>),
                               Then<std::int64_t> then) {
  return [&engine, ids = std::move(ids), deed, then = std::move(then)](Result<std::int64_t> count) {
    if (count.error() != nullptr) return then(std::move(count));
    engine.shared.on_jobs(ids, deed, count.value(), then);
  };
}

}  // namespace

void cancel_jobs(Engine& engine, std::vector<JobId> ids, Then<std::int64_t> then) {
  Then<std::int64_t> rest = then_shared(engine, take_shared(ids), &SharedPool::cancel, std::move(then));
  std::make_shared<Cancel>(engine, std::move(ids), std::move(rest))->step();
}

std::int64_t prioritize_jobs(Engine& engine, std::span<const JobId> ids, Priority priority) {
  if (!ids.empty() && is_shared(ids.back()))
    throw Invalid(cat("priority: job ", ids.back(), " is in a shared pool, which cannot honour it"));
  const Now now = read_clocks();
  std::int64_t count = 0;
  for (const JobId id : ids) {
    if (!engine.scheduler.set_priority(id, priority, now)) continue;
    engine.recorder.record_marks(id);
    ++count;
  }
  engine.dispatcher.wake();
  return count;
}

void retry_jobs(Engine& engine, std::vector<JobId> ids, Selection allowed, Then<std::int64_t> then) {
  Then<std::int64_t> rest = then_shared(engine, take_shared(ids), &SharedPool::retry, std::move(then));
  std::make_shared<Retry>(engine, std::move(ids), std::move(allowed), std::move(rest))->step();
}

}  // namespace poold
