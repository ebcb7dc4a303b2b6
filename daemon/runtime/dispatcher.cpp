#include "daemon/runtime/dispatcher.hpp"

#include "daemon/runtime/engine.hpp"
#include "proto/limits.hpp"

namespace poold {
namespace {

/// Output is in memory only this long, which is what a crash can cost a running job's log.
constexpr Duration output_delay = std::chrono::milliseconds{250};

Runner& runner_of(const Worker& worker) {
  return static_cast<Runner&>(*worker.body);
}  // NOLINT(*-downcast)

/// A run that was told to stop has ended for that reason, whatever it went on to say.
Verdict judge(Run& run) {
  Attempt& record = run.record;
  if (run.is_unstarted && run.stop != StopCause::cancel) return Verdict::unstarted;
  switch (run.stop) {
    case StopCause::cancel:
      record.result.clear();
      record.detail().error.clear();
      return Verdict::cancelled;
    case StopCause::timeout:
      record.fail(Reason::timeout, cat("it ran longer than its timeout of ", format_duration(run.timeout)));
      return Verdict::failed;
    case StopCause::interrupt:
      record.fail(Reason::interrupted, "the daemon was stopped while the job ran");
      break;
    case StopCause::lost_lease:
      record.fail(Reason::interrupted, "the daemon was cut off from NATS while the job ran");
      break;
    case StopCause::none:
      break;
  }
  if (record.state == State::succeeded) return Verdict::succeeded;
  if (record.reason == Reason::interrupted) return Verdict::interrupted;
  return run.may_retry ? Verdict::failed : Verdict::failed_for_good;
}

}  // namespace

Dispatcher::Dispatcher(Engine& engine)
    : engine_(engine),
      pump_soon_(engine.loop, [this] { pump(); }),
      wake_timer_(engine.loop, [this] { pump(); }),
      due_timer_(engine.loop, [this] { pump(); }) {}

void Dispatcher::pump() {
  departed_.clear();
  Scheduler& scheduler = engine_.scheduler;
  tick();
  const MonoTime slice_end = now_.mono + time_slice;
  pumping_ = true;
  bool more = false;
  while (const std::optional<Action> action = scheduler.next(now_)) {
    perform(*action);
    more = now_.mono > slice_end;
    if (more) break;
  }
  pumping_ = false;

  if (more || !departed_.empty()) wake();
  if (const std::optional<MonoTime> time = scheduler.next_wake()) wake_timer_.no_later_than(*time);
  due_timer_.set(scheduler.next_due());
  engine_.shared.turn();
  engine_.intake.wake_blocked();
  engine_.watchers.turn();
  engine_.governor.check();
  engine_.shutdown.check();
}

/// Within a turn, one clock is enough.
void Dispatcher::tick() {
  if (pumping_) {
    const MonoTime mono = mono_now();
    now_ = {mono, now_.wall + (mono - now_.mono)};
  } else {
    // The two clocks are not read at one instant, and jobs must not seem to have started out of order.
    const WallTime before = std::exchange(now_, read_clocks()).wall;
    if (before > now_.wall && before - now_.wall < std::chrono::milliseconds{100}) now_.wall = before;
  }
}

Readiness Dispatcher::readiness_of(JobId id, const Job& job) {
  const Group& group = *job.spec->group;
  const bool reader_is_behind = group.batch != nullptr && engine_.watchers.is_congested(id, group);
  const bool lacks_descriptors = !engine_.descriptors.has_room_for_process() &&
                                 engine_.settings->handlers[group.handler->rules.index].starts_a_process();
  if (!reader_is_behind && !lacks_descriptors && !engine_.journal(group).is_backed_up())
    return is_shared(id) || engine_.bodies.has(id, group) ? Readiness::ready : Readiness::pool_must_wait;
  if (reader_is_behind) await_relief(engine_.watchers.readers, awaits_reader_);
  if (lacks_descriptors) await_relief(engine_.descriptors.freed, awaits_descriptors_);
  stalled_.emplace(group.pool, reader_is_behind ? group.batch : nullptr);
  return reader_is_behind ? Readiness::batch_must_wait : Readiness::pool_must_wait;
}

void Dispatcher::resume_stalled() {
  std::erase_if(stalled_, [this](const std::pair<Pool*, Batch*>& entry) {
    const auto [pool, batch] = entry;
    if (batch != nullptr && engine_.watchers.is_congested(*batch)) return false;
    if (batch != nullptr) engine_.scheduler.take_back(*batch, read_clocks());
    engine_.scheduler.poke(*pool);
    wake();
    return true;
  });
  if (!stalled_.empty()) await_relief(engine_.watchers.readers, awaits_reader_);
}

void Dispatcher::await_relief(WaitingList& list, bool& is_awaited) {
  if (std::exchange(is_awaited, true)) return;
  list.await([this, &is_awaited] {
    is_awaited = false;
    resume_stalled();
  });
}

void Dispatcher::perform(const Action& action) {
  Worker& worker = *action.worker;
  switch (action.kind) {
    case Action::Kind::start:
      prepare(action);
      return;
    case Action::Kind::hire:
      engine_.events.of_worker(worker, "starting");
      worker.body = factory_(worker);
      runner_of(worker).launch();
      break;
    case Action::Kind::retire:
      runner_of(worker).retire();
      break;
  }
  tick();
}

void Dispatcher::prepare(const Action& action) {
  if (free_runs_.empty()) free_runs_.push_back(&runs_.emplace_back());
  Run& run = *free_runs_.back();
  free_runs_.pop_back();

  const Job& job = *action.job;
  const Policy policy = job.spec->group->policy(job.spec->options);
  run.id = action.id;
  run.worker = action.worker;
  run.group = job.spec->group;
  if (run.settings != engine_.settings) run.settings = engine_.settings;
  run.handler = &run.settings->handlers[run.group->handler->rules.index];
  if (run.handler->starts_a_process()) engine_.descriptors.processes += DescriptorBudget::for_process;
  SharedPool* shared = engine_.shared.of(run.id);
  run.body = shared != nullptr ? shared->body_of(run.id) : engine_.bodies.take(run.id);
  run.args = run.body->args_of(run.id);
  run.timeout = policy.timeout;
  run.kill_grace = policy.kill_grace;
  run.record.number = job.attempts;
  if (!is_shared(run.id)) engine_.meter.count_start(*run.group, action.waited);

  if (shared != nullptr) {
    run.stage = Run::Stage::committing;
    by_id_[run.id] = &run;
    return shared->claim(run);
  }
  // A start must be on disk first if the job may not run twice, or is suspected of killing the daemon.
  const bool must_be_marked =
      job.fails_if_interrupted || (job.noted && engine_.scheduler.marks_of(run.id, job).crashes > 0);
  const bool follows_unsaved =
      job.spec->follows_others() && engine_.scheduler.queued_at(run.id) >= engine_.disk.saved_until();
  if (run.group->key.durable && (must_be_marked || follows_unsaved)) {
    if (must_be_marked) engine_.recorder.record_marks(run.id);
    run.stage = Run::Stage::committing;
    by_id_[run.id] = &run;
    engine_.disk.when_saved([this, &run, use = run.uses](const Error* failure) {
      if (failure == nullptr && run.uses == use) start_stored(run);
    });
    return;
  }
  start(run);
  if (run.stage == Run::Stage::free) return;
  by_id_[run.id] = &run;
  tick();
}

void Dispatcher::start_stored(Run& run) {
  tick();
  start(run);
}

void Dispatcher::start(Run& run) {
  run.stage = Run::Stage::running;
  run.record.started_at = now_.wall;
  if (run.group->key.durable) {
    run.ledger = &engine_.ledger.take();
    *run.ledger = {
        .job = run.id, .attempt = run.record.number, .started = now_.wall.time_since_epoch().count()};
  }
  run.deadline = now_.mono + run.timeout;
  runner_of(*run.worker).start(run);
  if (run.stage != Run::Stage::running || run.timeout == Duration::zero()) return;
  if (!run.timeout_timer) {
    run.timeout_timer =
        std::make_unique<Timer>(engine_.loop, [this, &run] { stop(run, StopCause::timeout); });
  }
  run.timeout_timer->at(run.deadline);
}

Run* Dispatcher::find(JobId id) {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

void Dispatcher::stop(Run& run, StopCause cause) {
  if (run.stage == Run::Stage::closing) return;
  if (run.stop == StopCause::none || cause == StopCause::cancel) run.stop = cause;
  if (run.stage == Run::Stage::running) {
    runner_of(*run.worker).stop(run);
  } else if (run.stage == Run::Stage::committing) {
    run.record.started_at = wall_now();
    run.is_unstarted = true;
    finish(run);
  }
}

void Dispatcher::take_back_unstarted() {
  for (Run& run : runs_) {
    if (run.stage == Run::Stage::committing) stop(run, StopCause::interrupt);
  }
}

void Dispatcher::interrupt_all(std::optional<Duration> longest_grace) {
  for (Run& run : runs_) {
    if (run.stage == Run::Stage::free) continue;
    run.kill_grace = std::min(run.kill_grace, longest_grace.value_or(run.kill_grace));
    stop(run, StopCause::interrupt);
  }
}

void Dispatcher::abandon_all() {
  for (Run& run : runs_) {
    if (run.stage != Run::Stage::running) continue;
    log::write(log::Level::error, "the job did not stop when told to", {run.id, run.group->key.handler});
    // Its handler still uses the run and its args, so neither is recycled.
    run.stage = Run::Stage::closing;
    if (run.output_timer) run.output_timer->cancel();
    record(run);
  }
}

Duration Dispatcher::longest_grace() const {
  Duration longest{};
  for (const auto& [id, run] : by_id_) longest = std::max(longest, run->kill_grace);
  return longest;
}

void Dispatcher::ready(Worker& worker) {
  if (!pumping_) tick();
  problems_.erase(worker.pool);
  engine_.events.of_worker(worker, "ready");
  engine_.scheduler.worker_ready(worker, now_);
  wake();
}

void Dispatcher::spent(Worker& worker) {
  engine_.scheduler.worker_spent(worker);
  wake();
}

void Dispatcher::gone(Worker& worker, bool is_lost, const std::string& problem) {
  engine_.events.of_worker(worker, is_lost ? "lost" : "retired");
  if (is_lost) ++engine_.meter.of(*worker.pool).workers_lost;
  if (!problem.empty()) {
    problems_[worker.pool] = problem;
    log::write(log::Level::error, problem, {.pool = worker.pool->name});
  }
  departed_.push_back(std::move(worker.body));
  tick();
  engine_.scheduler.worker_gone(worker, !problem.empty(), now_);
  wake();
}

std::string Dispatcher::problem_of(const Pool& pool) const {
  const auto found = problems_.find(&pool);
  return found == problems_.end() || pool.start_failures == 0 ? "" : found->second;
}

void Dispatcher::write(Run& run, Stream stream, std::string_view bytes) {
  if (run.stage != Run::Stage::running || bytes.empty()) return;
  if (!run.output) {
    run.output = std::make_unique<Output>(engine_.logs(run.group->key.durable), run.id, run.record.number,
                                          run.settings->log_limit);
    if (!run.output_timer) {
      run.output_timer = std::make_unique<Timer>(engine_.loop, [this, &run] {
        run.output->move_to_files();
        engine_.recorder.record_marks(run.id);  // So that the files are found after a power cut.
      });
    }
    run.output_timer->after(output_delay);
  }
  run.output->append(stream, bytes);
  engine_.watchers.of_job(run.id, *run.group,
                          [&](Watcher& watcher) { watcher.on_output(run.id, stream, bytes); });
}

void Dispatcher::set_progress(Run& run, std::optional<double> fraction, std::string_view message) {
  if (fraction) run.record.detail().progress = *fraction >= 0 ? std::min(*fraction, 1.0) : 0.0;
  run.record.detail().message = message.substr(0, limits::message);
}

void Dispatcher::finish(Run& run) {
  if (std::exchange(run.stage, Run::Stage::closing) == Run::Stage::closing) return;
  if (run.timeout_timer) run.timeout_timer->cancel();
  if (run.output) {
    run.output_timer->cancel();
    run.output->close(run.record);
    if (run.output->has_files() &&
        run.group->key.durable) {  // An outcome is never on disk before its output.
      syncer_.run([this, &run] {
        run.output->sync();
        engine_.loop.post([this, &run] { conclude(run); });
      });
      return;
    }
  }
  conclude(run);
}

void Dispatcher::conclude(Run& run) {
  wake();  // Ahead of the commit that the outcome may ask for, so that the next job's start can share it.
  record(run);
  recycle(run);
}

void Dispatcher::record(Run& run) {
  tick();
  run.record.finished_at = now_.wall;
  const Verdict verdict = judge(run);
  const State state = engine_.scheduler.finish(run.id, *run.worker, verdict, run.record.reason, now_);
  if (SharedPool* shared = engine_.shared.of(run.id)) return shared->conclude(run, state);
  if (verdict != Verdict::unstarted || is_final(state))
    return engine_.recorder.record_attempt(run.id, *run.group, state, run.record);
  engine_.recorder.record_marks(run.id);
  engine_.events.of_job(run.id, *run.group, state, run.record.number - 1);
  if (run.output) engine_.logs(run.group->key.durable).remove(run.id, run.record.number);
}

void Dispatcher::recycle(Run& run) {
  if (!by_id_.empty()) by_id_.erase(run.id);
  if (run.ledger != nullptr) engine_.ledger.give_back(*std::exchange(run.ledger, nullptr));
  if (run.handler->starts_a_process()) {
    engine_.descriptors.processes -= DescriptorBudget::for_process;
    engine_.descriptors.freed.wake();
  }
  run.stage = Run::Stage::free;
  ++run.uses;
  run.body.reset();
  run.output.reset();
  run.record.state = State::succeeded;
  run.record.reason = Reason::none;
  run.record.details.reset();
  if (!run.record.result.empty()) std::string().swap(run.record.result);
  run.may_retry = true;
  run.is_unstarted = false;
  run.stop = StopCause::none;
  free_runs_.push_back(&run);
}

}  // namespace poold
