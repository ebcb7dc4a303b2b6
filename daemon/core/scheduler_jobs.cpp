// A job's way through its states.

#include <cmath>

#include "daemon/core/scheduler.hpp"

namespace poold {
namespace {

std::string serial_name(const Spec& spec) {
  return cat(spec.group->key.owner, '/', spec.options.serial);
}

bool is_waiting(State state) {
  return state > State::storing && state < State::running;
}

}  // namespace

void Scheduler::reserve(JobId id, const SpecRef& spec, std::uint32_t bytes,
                        std::optional<JobId> failed_parent) {
  Job& job = jobs_.insert(id, {.spec = spec, .bytes = bytes});
  Group& group = *spec->group;
  group.count([&](Tally& tally) {
    ++tally[State::storing];
    tally.waiting_bytes += bytes;
  });
  group.mark_used();
  if (group.batch != nullptr) group.batch->first_job = std::min(group.batch->first_job, id);

  const JobOptions& options = spec->options;
  if (!options.key.empty()) keys_.claim(Keys::full_name(*spec), id);
  if (!options.serial.empty()) {
    SerialLine& line = serial_lines_[serial_name(*spec)];
    notes(id, job).serial_place = line.insert(line.end(), id);
  }
  if (failed_parent) notes(id, job).failed_parent = failed_parent;
  for (const JobId parent : options.after) {
    if (jobs_.find(parent) == nullptr) continue;
    notes(id, job).parents.insert(parent);
    dependents_[parent].push_back(id);
  }
}

void Scheduler::restore_marks(JobId id, const Marks& marks) {
  Job& job = *jobs_.find(id);
  job.attempts = marks.attempts & 0x3ffffffU;
  Marks& kept = notes(id, job).marks = marks;
  kept.running.reset();
  if (marks.due) ++backing_off_;
}

void Scheduler::admit(JobId id, Now now) {
  Job& job = *jobs_.find(id);
  const Notes* noted = find_notes(id, job);
  const Batch* batch = job.spec->group->batch;
  if (noted != nullptr && noted->failed_parent) {
    end(id, job, State::failed, Reason::dependency, now);
  } else if ((batch != nullptr && batch->halted) || (noted != nullptr && noted->marks.cancelling)) {
    end(id, job, State::cancelled, Reason::none, now);
  } else {
    place(id, job, now);
  }
}

void Scheduler::withdraw(JobId id, Now now) {
  Job& job = *jobs_.find(id);
  if (job.state != State::storing) set_state(id, job, State::storing);
  const Ended refused{.id = id, .spec = job.spec, .state = State::cancelled};
  job.spec->group->count([&](Tally& tally) {
    --tally[State::storing];
    tally.waiting_bytes -= job.bytes;
  });
  if (!job.spec->options.key.empty()) keys_.release(Keys::full_name(*job.spec), id);
  leave_lines(id, job, now);
  jobs_.erase(id);
  const std::size_t first = ended_.size();
  spread(refused, now);
  spread_from(first, now);
}

State Scheduler::admit_after_crash(JobId id, OnInterrupt on_interrupt, Now now) {
  Job& job = *jobs_.find(id);
  Marks& marks = notes(id, job).marks;
  if (!marks.cancelling && (++marks.crashes >= fatal_crashes || on_interrupt == OnInterrupt::fail)) {
    end(id, job, State::failed, Reason::interrupted, now);
    return State::failed;
  }
  admit(id, now);
  const Job* left = jobs_.find(id);
  return left != nullptr ? left->state : State::cancelled;
}

State Scheduler::finish(JobId id, Worker& worker, Verdict verdict, Reason reason, Now now) {
  worker.pool->crew.release(worker, now.mono);
  --running_;
  poke(*worker.pool);

  Job& job = *jobs_.find(id);
  if (verdict != Verdict::unstarted) worker.pool->setbacks = 0;
  if (job.noted) {
    Marks& marks = notes(id, job).marks;
    if (verdict != Verdict::unstarted) marks.crashes = 0;
    if (marks.cancelling) verdict = Verdict::cancelled;
    release_suspects(id, now);
  }
  if (verdict == Verdict::succeeded || verdict == Verdict::cancelled) {
    const State state = verdict == Verdict::succeeded ? State::succeeded : State::cancelled;
    end(id, job, state, Reason::none, now);
    return state;
  }

  const Policy policy = job.spec->group->policy(job.spec->options);
  Marks& marks = notes(id, job).marks;
  if (verdict == Verdict::failed && marks.failures < policy.retries) {
    marks.due = now.wall + backoff(policy, ++marks.failures);
    ++backing_off_;
  } else if (verdict == Verdict::unstarted) {
    --job.attempts;
  } else if (verdict != Verdict::interrupted || job.fails_if_interrupted) {
    end(id, job, State::failed, reason, now);
    return State::failed;
  }
  place(id, job, now);
  return job.state;
}

bool Scheduler::cancel(JobId id, Now now) {
  Job* job = jobs_.find(id);
  if (job == nullptr || job->state == State::storing) return false;
  if (job->state == State::running) return !std::exchange(notes(id, *job).marks.cancelling, true);
  end(id, *job, State::cancelled, Reason::none, now);
  return true;
}

bool Scheduler::set_priority(JobId id, Priority priority, Now now) {
  Job* job = jobs_.find(id);
  if (job == nullptr || !is_waiting(job->state)) return false;
  notes(id, *job).marks.priority = priority;
  Pool& pool = *job->spec->group->pool;
  if (job->state == State::queued) pool.queue.push({id, priority, now.mono});
  poke(pool);
  return true;
}

Marks Scheduler::marks_of(JobId id, const Job& job) const {
  const Notes* noted = find_notes(id, job);
  Marks marks = noted != nullptr ? noted->marks : Marks{};
  marks.attempts = job.attempts;
  if (job.state == State::running)
    marks.running = job.fails_if_interrupted ? OnInterrupt::fail : OnInterrupt::requeue;
  return marks;
}

Priority Scheduler::priority_of(JobId id, const Job& job) const {
  const Priority submitted = job.spec->options.policy.priority.value_or(0);
  return job.noted ? find_notes(id, job)->marks.priority.value_or(submitted) : submitted;
}

std::optional<WallTime> Scheduler::due_of(JobId id, const Job& job) const {
  const Notes* noted = find_notes(id, job);
  return noted != nullptr && noted->marks.due ? noted->marks.due : job.spec->options.due;
}

std::optional<Obstacle> Scheduler::obstacle_of(JobId id, const Job& job) const {
  using Kind = Obstacle::Kind;
  const Group& group = *job.spec->group;
  if (!group.runnable) return Obstacle{group.handler == nullptr ? Kind::no_handler : Kind::no_pool};
  const Notes* noted = find_notes(id, job);
  if (noted == nullptr) return std::nullopt;
  if (!noted->parents.empty()) return Obstacle{Kind::dependency, *noted->parents.begin()};
  if (noted->serial_place) {
    const JobId holder = serial_lines_.at(serial_name(*job.spec)).front();
    if (holder != id) return Obstacle{Kind::serial, holder};
  }
  if (noted->marks.crashes >= suspect_crashes && suspect_on_trial_.value_or(id) != id) {
    return Obstacle{Kind::suspect, suspect_on_trial_.value_or(id)};
  }
  return std::nullopt;
}

Scheduler::Notes& Scheduler::notes(JobId id, Job& job) {
  job.noted = true;
  return notes_[id];
}

const Scheduler::Notes* Scheduler::find_notes(JobId id, const Job& job) const {
  return job.noted ? &notes_.at(id) : nullptr;
}

void Scheduler::set_state(JobId id, Job& job, State state) {
  const State old = job.state;
  const Bytes bytes =
      (state < State::running ? Bytes{job.bytes} : 0) - (old < State::running ? Bytes{job.bytes} : 0);
  job.state = state;
  job.spec->group->count([&](Tally& tally) {
    --tally[old];
    ++tally[state];
    tally.waiting_bytes += bytes;
    if (is_final(state)) ++tally.unsaved[raw(state)];
  });
  if (state == State::scheduled) ++scheduled_;
  // Entries of cancelled jobs would otherwise wake an idle daemon.
  if (old == State::scheduled && --scheduled_ == 0) due_ = {};
  if (observer_) observer_(id, job, old);
}

/// Puts a job that is not running in the waiting state that it belongs in.
void Scheduler::place(JobId id, Job& job, Now now) {
  if (const std::optional<WallTime> due = due_of(id, job); due && *due > now.wall) {
    set_state(id, job, State::scheduled);
    due_.emplace(*due, id);
    return;
  }
  leave_backoff(id, job);
  if (const std::optional<Obstacle> obstacle = obstacle_of(id, job)) {
    if (obstacle->kind == Obstacle::Kind::suspect) suspects_.insert(id);
    set_state(id, job, State::blocked);
    return;
  }
  if (job.noted && notes(id, job).marks.crashes >= suspect_crashes) suspect_on_trial_ = id;
  if (job.spec->follows_others()) notes(id, job).queued_at = now.mono;
  set_state(id, job, State::queued);
  Pool& pool = *job.spec->group->pool;
  pool.queue.push({id, priority_of(id, job), now.mono});
  poke(pool);
}

void Scheduler::reconsider(JobId id, Now now) {
  Job* job = jobs_.find(id);
  if (job != nullptr && job->state == State::blocked) place(id, *job, now);
}

void Scheduler::leave_backoff(JobId id, Job& job) {
  if (job.noted && std::exchange(notes(id, job).marks.due, std::nullopt)) --backing_off_;
}

void Scheduler::leave_lines(JobId id, Job& job, Now now) {
  if (!job.noted) return;
  leave_backoff(id, job);
  const std::optional<SerialLine::iterator> serial_place = notes(id, job).serial_place;
  notes_.erase(id);
  job.noted = false;
  suspects_.erase(id);
  release_suspects(id, now);
  if (!serial_place) return;
  const auto line = serial_lines_.find(serial_name(*job.spec));
  line->second.erase(*serial_place);
  if (line->second.empty()) {
    serial_lines_.erase(line);
  } else {
    reconsider(line->second.front(), now);
  }
}

void Scheduler::release_suspects(JobId id, Now now) {
  if (suspect_on_trial_ != id) return;
  suspect_on_trial_.reset();
  while (!suspect_on_trial_ && !suspects_.empty())
    reconsider(suspects_.extract(suspects_.begin()).value(), now);
}

void Scheduler::end(JobId id, Job& job, State state, Reason reason, Now now) {
  end_alone(id, job, state, reason, now);
  if (state != State::succeeded || !dependents_.empty()) spread_from(ended_.size() - 1, now);
}

/// Ends all that these ends bring down, with no recursion.
void Scheduler::spread_from(std::size_t first, Now now) {
  for (std::size_t next = first; next < ended_.size(); ++next) {
    const Ended cause = ended_[next];  // A copy, since the list grows.
    spread(cause, now);
    Batch* batch = cause.spec->group->batch;
    if (cause.state == State::failed && batch != nullptr && batch->max_failures > 0 && !batch->halted &&
        batch->tally[State::failed] >= batch->max_failures) {
      halt(*batch, now);
    }
  }
}

void Scheduler::end_alone(JobId id, Job& job, State state, Reason reason, Now now) {
  const JobId culprit = job.noted ? notes(id, job).failed_parent.value_or(JobId{}) : JobId{};
  set_state(id, job, state);
  if (const JobOptions& options = job.spec->options; !options.key.empty()) {
    if (state == State::succeeded && options.key_for > Duration::zero()) {
      keys_.release_at(Keys::full_name(*job.spec), id, now.wall + options.key_for);
    } else {
      keys_.release(Keys::full_name(*job.spec), id);
    }
  }
  leave_lines(id, job, now);
  ended_.push_back({id, std::move(job.spec), job.bytes, job.attempts, state, reason, culprit});
  jobs_.erase(id);
}

void Scheduler::spread(const Ended& cause, Now now) {
  const auto edges = dependents_.extract(cause.id);
  if (!edges) return;
  for (const JobId id : edges.mapped()) {
    Job* job = jobs_.find(id);
    if (job == nullptr || notes(id, *job).parents.erase(cause.id) == 0) continue;
    if (cause.state == State::succeeded) {
      reconsider(id, now);
      continue;
    }
    notes(id, *job).failed_parent = cause.id;
    if (job->state != State::storing) end_alone(id, *job, State::failed, Reason::dependency, now);
  }
}

void Scheduler::halt(Batch& batch, Now now) {
  batch.halted = true;
  std::vector<JobId> waiting;
  jobs_.scan_up(batch.first_job, [&](JobId id, const Job& job) {
    if (job.spec->group->batch == &batch && is_waiting(job.state)) waiting.push_back(id);
    return std::ssize(waiting) < batch.tally.waiting();
  });
  for (const JobId id : waiting) end_alone(id, *jobs_.find(id), State::cancelled, Reason::none, now);
}

/// Doubles with each failure. Up to a quarter more, at random, keeps a herd from coming back together.
Duration Scheduler::backoff(const Policy& policy, int failures) {
  const double jitter = std::uniform_real_distribution(1.0, 1.25)(random_);
  const double micros =
      std::ldexp(static_cast<double>(policy.backoff.count()) * jitter, std::min(failures - 1, 62));
  return Duration{
      static_cast<std::int64_t>(std::min(micros, static_cast<double>(policy.max_backoff.count())))};
}

}  // namespace poold
