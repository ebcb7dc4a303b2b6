// Which job starts next, and when a worker comes or goes.

#include "daemon/core/scheduler.hpp"

namespace poold {

using namespace std::chrono_literals;

void Scheduler::configure(const ByName<PoolRules>& pools, const ByName<HandlerRules>& handlers,
                          int max_running, Now now) {
  max_running_ = max_running;
  catalog_.set_handlers(handlers, ++generation_);
  for (auto& [name, pool] : catalog_.pools()) {
    if (pools.contains(name)) continue;
    pool.exists = false;
    pool.crew.drain_if([](const Worker&) { return true; });
  }
  for (const auto& [name, rules] : pools) {
    Pool& pool = catalog_.pool(name);
    apply_rules(pool, rules);
    if (rules.warm) pool.generation = generation_;
    pool.next_hire = pool.next_start = {};
    pool.setbacks = 0;
  }
  reroute(now);
  poke_all();
}

void Scheduler::set_rules(Pool& pool, const PoolRules& rules, Now now) {
  const bool existed = pool.exists;
  apply_rules(pool, rules);
  if (!existed) reroute(now);
}

void Scheduler::apply_rules(Pool& pool, const PoolRules& rules) {
  if (rules.warm != pool.rules.warm) {
    pool.crew.drain_if([](const Worker&) { return true; });
    pool.start_failures = pool.successors_owed = 0;
  }
  pool.rules = rules;
  pool.exists = true;
  set_elastic_limit(pool, rules.scaling == Scaling::elastic ? pool.elastic_limit : std::nullopt);
}

void Scheduler::set_elastic_limit(Pool& pool, std::optional<int> limit) {
  if (limit) limit = std::clamp(*limit, std::max(pool.rules.min_workers, 1), pool.rules.max_workers);
  pool.elastic_limit = limit;
  pool.crew.drain_if([&](const Worker& worker) { return worker.slot >= pool.limit(); });
  poke(pool);
}

void Scheduler::reroute(Now now) {
  if (!catalog_.route_groups()) return;
  for (auto& [name, pool] : catalog_.pools()) pool.queue.clear();
  suspect_on_trial_.reset();
  jobs_.scan_up(JobId{}, [&](JobId id, Job& job) {
    if (job.state == State::blocked || job.state == State::queued) place(id, job, now);
    return true;
  });
}

void Scheduler::set_paused(Pool& pool, bool paused) {
  pool.paused = paused;
  poke(pool);
}

void Scheduler::change_holds(Pool& pool, int change) {
  pool.holds += change;
  poke(pool);
}

void Scheduler::set_mode(Mode mode) {
  mode_ = mode;
  poke_all();
}

void Scheduler::set_store_failing(bool failing) {
  if (std::exchange(store_failing_, failing) != failing) poke_all();
}

void Scheduler::dismiss_all() {
  for (auto& [name, pool] : catalog_.pools()) pool.crew.drain_if([](const Worker&) { return true; });
  set_mode(Mode::no_starts);
}

void Scheduler::poke(Pool& pool) {
  if (!std::exchange(pool.needs_attention, true)) attention_.push_back(&pool);
}

void Scheduler::take_back(Batch& batch, Now now) {
  for (const JobId id : std::exchange(batch.set_aside, {})) reconsider(id, now);
}

void Scheduler::poke_all() {
  for (auto& [name, pool] : catalog_.pools()) poke(pool);
}

void Scheduler::worker_ready(Worker& worker, Now now) {
  Pool& pool = *worker.pool;
  pool.crew.make_ready(worker, now.mono);
  pool.start_failures = 0;
  poke(pool);
}

void Scheduler::worker_spent(Worker& worker) {
  worker.pool->crew.drain(worker);
  poke(*worker.pool);
}

void Scheduler::worker_gone(Worker& worker, bool failed, Now now) {
  Pool& pool = *worker.pool;
  if (failed) {
    ++pool.start_failures;
    pool.next_hire = now.mono + std::min<Duration>(100ms * (1 << std::min(pool.setbacks++, 10)), 30s);
    // The old workers stay until a new one has shown that it can start.
    if (pool.crew.outdated(pool.generation) != nullptr) pool.successors_owed = 1;
  }
  pool.crew.remove(worker);
  --workers_;
  poke(pool);
}

std::optional<WallTime> Scheduler::next_due() const {
  return due_.empty() ? std::nullopt : std::optional(due_.top().first);
}

bool Scheduler::has_run_dry() {
  return running_ == 0 && backing_off_ == 0 && std::ranges::all_of(catalog_.pools(), [&](const auto& entry) {
           const Pool& pool = entry.second;
           const bool stuck = pool.cannot_start_workers() || !may_start(pool);
           return pool.tally[State::storing] == 0 && (pool.tally[State::queued] == 0 || stuck);
         });
}

std::optional<Action> Scheduler::next(Now now) {
  pass_time(now);
  if (!at_max_running()) {
    for (Pool* pool : crowded_out_) poke(*pool);
    crowded_out_.clear();
  }
  while (!attention_.empty()) {
    auto chosen = attention_.begin();
    if (max_running_ > 0) {  // A scarce place goes to the pool that has the fewest, and to equals in turn.
      chosen = std::ranges::min_element(
          attention_, {}, [](const Pool* pool) { return std::pair(pool->crew.load(), pool->last_turn); });
    }
    Pool& pool = **chosen;
    const std::optional<Action> action = decide(pool, now);
    if (action && action->kind == Action::Kind::start) pool.last_turn = ++turns_;
    // A pool keeps its turn while it makes the worker for its job.
    if (action && (action->kind != Action::Kind::start || attention_.size() == 1)) return action;
    attention_.erase(chosen);
    pool.needs_attention = false;
    if (!action) continue;
    poke(pool);
    return action;
  }
  return std::nullopt;
}

void Scheduler::pass_time(Now now) {
  // A few at a time, so that a million jobs due at once do not hold up the loop.
  for (int budget = 64; budget > 0 && !due_.empty() && due_.top().first <= now.wall; --budget) {
    const auto [due, id] = due_.top();
    due_.pop();
    Job* job = jobs_.find(id);
    if (job != nullptr && job->state == State::scheduled && due_of(id, *job) == due) place(id, *job, now);
  }
  if (!next_wake_ || *next_wake_ > now.mono) return;
  next_wake_.reset();
  for (auto& [name, pool] : catalog_.pools()) {
    if (!pool.wake_at) continue;
    if (*pool.wake_at <= now.mono) {
      poke(pool);
    } else {
      wake_at(pool, *pool.wake_at);
    }
  }
}

void Scheduler::wake_at(Pool& pool, MonoTime time) {
  pool.wake_at = std::min(pool.wake_at.value_or(time), time);
  next_wake_ = std::min(next_wake_.value_or(time), time);
}

bool Scheduler::may_start(const Pool& pool) const {
  return mode_ != Mode::no_starts && (!pool.paused || mode_ == Mode::ignore_pauses) &&
         !(store_failing_ && pool.rules.durable);
}

std::optional<Action> Scheduler::decide(Pool& pool, Now now) {
  pool.wake_at.reset();
  if (pool.rules.warm && mode_ == Mode::normal && pool.crew.size() == pool.crew.count(Phase::ready) &&
      pool.successors_owed == 0) {
    if (Worker* old = pool.crew.outdated(pool.generation)) {
      pool.crew.drain(*old);
      pool.successors_owed = 1;
    }
  }
  if (Worker* leaver = pool.crew.next_leaver()) return Action{Action::Kind::retire, leaver};
  if (const std::optional<Action> start = try_start(pool, now)) return start;
  if (wants_worker(pool, now.mono)) {
    pool.successors_owed = 0;
    ++workers_;
    return Action{Action::Kind::hire, &pool.crew.hire(pool, pool.rules.worker_concurrency, generation_)};
  }
  shed_workers(pool, now.mono);
  if (Worker* leaver = pool.crew.next_leaver()) return Action{Action::Kind::retire, leaver};
  return std::nullopt;
}

std::int64_t Scheduler::room_in(const Pool& pool, MonoTime now) const {
  if (!takes_new_jobs(pool) ||
      std::max(pool.next_start, pool.cannot_start_workers() ? pool.next_hire : now) > now + 1s)
    return 0;
  std::int64_t room = pool.job_limit() - pool.crew.load();
  if (max_running_ > 0) room = std::min<std::int64_t>(room, max_running_ - running_);
  if (pool.rules.start_interval > Duration::zero())
    room = std::min<std::int64_t>(room, 10ms / pool.rules.start_interval + 1);
  if (pool.cannot_start_workers()) room = std::min<std::int64_t>(room, 1);
  return room - pool.tally[State::queued];
}

std::optional<MonoTime> Scheduler::oldest_queued(Pool& pool) {
  return pool.queue.oldest(
      [&](const ReadyQueue::Entry& entry) { return find_queued(pool, entry) != nullptr; });
}

/// Null if the entry has gone stale.
Job* Scheduler::find_queued(const Pool& pool, const ReadyQueue::Entry& entry) {
  Job* job = jobs_.find(entry.id);
  const bool is_current = job != nullptr && job->state == State::queued && job->spec->group->pool == &pool &&
                          priority_of(entry.id, *job) == entry.priority;
  return is_current ? job : nullptr;
}

/// Drops the stale entries before it. The pool must have a queued job.
std::pair<JobId, Job*> Scheduler::head_of(Pool& pool) {
  for (;; pool.queue.pop()) {
    const ReadyQueue::Entry entry = pool.queue.front();
    if (Job* job = find_queued(pool, entry)) return {entry.id, job};
  }
}

/// Leaves `starved_since` set if only the lack of a worker stands in the way.
std::optional<Action> Scheduler::try_start(Pool& pool, Now now) {
  const std::optional<MonoTime> starved_since = std::exchange(pool.starved_since, std::nullopt);
  if (pool.tally[State::queued] == 0) {
    pool.queue.clear();
    return std::nullopt;
  }
  if (!may_start(pool) || pool.holds > 0 || pool.crew.load() >= pool.job_limit()) return std::nullopt;
  if (at_max_running()) {
    if (std::ranges::find(crowded_out_, &pool) == crowded_out_.end()) crowded_out_.push_back(&pool);
    return std::nullopt;
  }
  if (now.mono < pool.next_start) {
    wake_at(pool, pool.next_start);
    return std::nullopt;
  }

  auto [id, job] = head_of(pool);
  Readiness readiness = readiness_of_(id, *job);
  while (readiness == Readiness::batch_must_wait &&
         pool.tally[State::queued] > job->spec->group->tally[State::queued]) {
    set_state(id, *job, State::blocked);
    job->spec->group->batch->set_aside.push_back(id);
    std::tie(id, job) = head_of(pool);
    readiness = readiness_of_(id, *job);
  }
  if (readiness != Readiness::ready) return std::nullopt;

  Worker* worker = pool.crew.pick(pool.rules.warm ? job->spec->group->handler->since : 0);
  pool.starved_since = starved_since;
  if (worker == nullptr) {
    pool.starved_since = starved_since.value_or(now.mono);
    return std::nullopt;
  }

  const Duration waited = std::max(now.mono - pool.queue.front().since, Duration::zero());
  pool.queue.pop();
  pool.crew.occupy(*worker);
  ++running_;
  ++job->attempts;
  job->fails_if_interrupted = job->spec->group->policy(job->spec->options).on_interrupt == OnInterrupt::fail;
  set_state(id, *job, State::running);
  if (const Duration interval = pool.rules.start_interval; interval > Duration::zero()) {
    // A timer's own lateness is made up for, so that the rate is reached. An idle spell earns no burst.
    const bool on_time = now.mono - pool.next_start < std::min<Duration>(interval, 1ms);
    pool.next_start = (on_time ? pool.next_start : now.mono) + interval;
  }
  return Action{Action::Kind::start, worker, id, job, waited};
}

bool Scheduler::wants_worker(Pool& pool, MonoTime now) {
  const Crew& crew = pool.crew;
  if (crew.staying() >= pool.limit()) pool.successors_owed = 0;
  if (mode_ == Mode::no_starts || crew.size() >= pool.limit()) return false;

  bool wanted = mode_ == Mode::normal && (crew.staying() < pool.least_workers() || pool.successors_owed > 0);
  const std::int64_t unserved =
      pool.tally[State::queued] - std::int64_t{crew.count(Phase::starting)} * pool.rules.worker_concurrency;
  if (!wanted && pool.starved_since && unserved > 0) {
    const MonoTime overdue = *pool.starved_since + patience;
    wanted = unserved >= pool.rules.scale_threshold || crew.staying() == 0 || now >= overdue;
    if (!wanted) wake_at(pool, overdue);
  }
  if (!wanted || pool.start_failures == 0) return wanted;
  if (crew.count(Phase::starting) > 0) return false;  // One trial at a time.
  if (now < pool.next_hire) wake_at(pool, pool.next_hire);
  return now >= pool.next_hire;
}

void Scheduler::shed_workers(Pool& pool, MonoTime now) {
  if (pool.crew.staying() <= pool.least_workers()) return;
  Worker* idle = pool.crew.longest_idle();
  if (idle == nullptr) return;
  // A worker that was made for a job has a moment to get it, however short the timeout.
  const MonoTime expiry = idle->idle_since + std::max<Duration>(pool.rules.idle_timeout, 10ms);
  if (now >= expiry) {
    pool.crew.drain(*idle);
  } else {
    wake_at(pool, expiry);
  }
}

}  // namespace poold
