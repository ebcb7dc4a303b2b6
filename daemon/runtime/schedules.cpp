#include "daemon/runtime/schedules.hpp"

#include "daemon/runtime/engine.hpp"
#include "proto/json_writer.hpp"

namespace poold {

using namespace std::chrono_literals;

namespace {

Caller daemon_itself() {
  return {Uid{::geteuid()}, Role::owner};
}

}  // namespace

Schedules::Schedules(Engine& engine) : engine_(engine), timer_(engine.loop, [this] { check(); }) {}

void Schedules::restore(const Setting& setting) {
  const JsonView value(setting.value);
  Status& status = statuses_[setting.name];
  status.rule = value["rule"].string();
  status.seen_until = parse_time(value["seen_until"].string());
  if (value["last_run"]) status.last_run = parse_time(value["last_run"].string());
  if (value["last_job"]) status.last_job = JobId{value["last_job"].integer()};
}

Setting Schedules::stored(const std::string& name, const Status& status) {
  JsonObject value;
  value.add("rule", status.rule).add("seen_until", status.seen_until);
  return {SettingKind::schedule, name,
          value.add("last_run", status.last_run).add("last_job", status.last_job).text()};
}

void Schedules::configure() {
  const ByName<ScheduleSettings>& schedules = engine_.settings->schedules;
  std::erase_if(statuses_, [&](const auto& entry) {
    if (schedules.contains(entry.first)) return false;
    engine_.disk.record().settings.push_back({SettingKind::schedule, entry.first, {}});
    return true;
  });
  for (const auto& [name, schedule] : schedules) {
    Status& status = statuses_[name];
    const std::string rule = cat(schedule.cron_text, ' ', schedule.zone_name);
    if (std::exchange(status.rule, rule) == rule) continue;
    status.seen_until = wall_now();  // A new rule has missed nothing.
    engine_.disk.record().settings.push_back(stored(name, status));
  }
  check();
}

void Schedules::check() {
  if (engine_.shutdown.has_begun()) return;
  const WallTime now = wall_now();
  std::optional<WallTime> earliest;
  for (const auto& [name, schedule] : engine_.settings->schedules) {
    Status& status = statuses_[name];
    if (status.seen_until > now + Cron::largest_step_back) status.seen_until = now;
    status.next_run = schedule.cron.next(status.seen_until, schedule.zone);
    if (status.next_run && *status.next_run <= now) {
      fire(name, schedule, now);
      status.next_run = schedule.cron.next(status.seen_until, schedule.zone);
    }
    if (!status.next_run) continue;
    earliest =
        std::min(earliest.value_or(WallTime::max()), *status.next_run > now ? *status.next_run : now + 1s);
  }
  timer_.set(earliest);
}

Schedules::Status Schedules::status(const std::string& name) const {
  Status status = statuses_.at(name);
  const SharedPool* pool = shared_pool_of(engine_.settings->schedules.at(name));
  if (const SharedPool::ScheduleRun* last = pool != nullptr ? pool->last_run(name) : nullptr;
      last != nullptr && last->stands_at(wall_now())) {
    status.seen_until = std::max(status.seen_until, last->fired_at);
    status.last_run = last->fired_at;
    status.last_job = last->job;
  }
  return status;
}

SharedPool* Schedules::shared_pool_of(const ScheduleSettings& schedule) const {
  const HandlerSettings& handler = *engine_.settings->find_handler(schedule.handler);
  return engine_.shared.of(engine_.catalog().pool(handler.pool.value_or(std::string(default_pool))));
}

void Schedules::skip(const std::string& name, const std::string& why, WallTime now) {
  log::warn("schedule ", name, " skipped a run: ", why);
  Status& status = statuses_[name];
  status.skipped = why;
  status.seen_until = now;
  engine_.disk.record().settings.push_back(stored(name, status));
}

bool Schedules::should_run(const std::string& name, const ScheduleSettings& schedule, const Status& known,
                           WallTime now) {
  const bool on_time = schedule.cron.next(std::max(known.seen_until, now - 1min), schedule.zone) <= now;
  const std::optional<SharedPool::Glance> last =
      known.last_job ? glance_at(engine_, *known.last_job) : std::nullopt;
  if (!on_time && !schedule.catch_up) {
    skip(name, "its time passed while the daemon was not running", now);
  } else if (!schedule.allow_overlap && last && !is_final(last->state)) {
    skip(name, cat("job ", *known.last_job, " had not finished"), now);
  } else {
    return true;
  }
  return false;
}

void Schedules::order(const std::string& name, const ScheduleSettings& schedule, WallTime now,
                      const std::function<void(const Order&)>& submit) {
  try {
    const std::string request =
        JsonObject().add("handler", schedule.handler).add("label", "schedule " + name).text();
    const auto members = JsonView(request).members();
    const Terms terms(engine_, daemon_itself(), Fields(members));
    Order job;
    job.add(terms, JsonView(schedule.args));
    submit(job);
  } catch (const std::exception& refusal) {
    skip(name, refusal.what(), now);
  }
}

/// Leaves `seen_until` alone if the job should be tried again.
void Schedules::fire(const std::string& name, const ScheduleSettings& schedule, WallTime now) {
  if (SharedPool* pool = shared_pool_of(schedule)) {
    if (!firing_.insert(name).second) return;
    return pool->catch_up(SharedPool::deadline, [this, name, pool](const Error* failure) {
      firing_.erase(name);
      if (failure == nullptr && statuses_.contains(name) && !engine_.shutdown.has_begun())
        fire_shared(name, *pool);
    });
  }
  Status& status = statuses_[name];
  if (!should_run(name, schedule, status, now)) return;
  order(name, schedule, now, [&](const Order& job) {
    std::vector<Intake::Receipt> receipts;
    if (engine_.disk.failure() ||
        !engine_.intake.accept(job, daemon_itself(), false, {}, receipts, {[] {}, {}}))
      return;
    engine_.journal(*job.items().front().terms->spec->group)
        .when_tried([this, name, before = status](const Error* failure) {
          if (failure == nullptr || !statuses_.contains(name)) return;
          statuses_[name] = before;
          timer_.set(wall_now() + 1s);
        });
    status.seen_until = now;
    status.last_run = now;
    status.last_job = receipts.front().id;
    status.skipped.clear();
    // In the job's own commit, so that a crash neither repeats the run nor loses it.
    engine_.disk.record().schedule_runs.push_back(stored(name, status));
  });
}

/// `seen_until` moves on when the pool is heard to have this time's job, whichever daemon submitted it.
void Schedules::fire_shared(const std::string& name, SharedPool& pool) {
  const ScheduleSettings& schedule = engine_.settings->schedules.at(name);
  if (shared_pool_of(schedule) != &pool) return;
  const WallTime now = wall_now();
  const Status known = status(name);
  const std::optional<WallTime> due = schedule.cron.next(known.seen_until, schedule.zone);
  if (!due || *due > now) {
    statuses_[name].seen_until = known.seen_until;
    statuses_[name].skipped.clear();
    engine_.disk.record().settings.push_back(stored(name, statuses_[name]));
    return;
  }
  if (!should_run(name, schedule, known, now)) return;
  order(name, schedule, now, [&](const Order& job) {
    if (!engine_.intake.may_share(job, false, {[] {}, {}})) return;
    const SharedPool::ScheduleRun run{name, *due, now};
    firing_.insert(name);
    pool.submit(job, &run, [this, name, now](const Result<std::vector<Intake::Receipt>>& result) {
      firing_.erase(name);
      const Error* failure = result.error();
      if (failure != nullptr && failure->kind() == ErrorKind::too_large && statuses_.contains(name))
        skip(name, failure->what(), now);
    });
  });
}

}  // namespace poold
