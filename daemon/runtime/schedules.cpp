#include "daemon/runtime/schedules.hpp"

#include "daemon/runtime/engine.hpp"
#include "proto/json_writer.hpp"

namespace poold {

using namespace std::chrono_literals;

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
    // As cron does: a small step back repeats nothing, and a large one is a correction.
    if (status.seen_until > now + 3h) status.seen_until = now;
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

/// Leaves `seen_until` alone if the job should be tried again.
void Schedules::fire(const std::string& name, const ScheduleSettings& schedule, WallTime now) {
  Status& status = statuses_[name];
  const auto skip = [&](const std::string& why) {
    log::warn("schedule ", name, " skipped a run: ", why);
    status.skipped = why;
    status.seen_until = now;
    engine_.disk.record().settings.push_back(stored(name, status));
  };
  const bool on_time = schedule.cron.next(std::max(status.seen_until, now - 1min), schedule.zone) <= now;
  if (!on_time && !schedule.catch_up) return skip("its time passed while the daemon was not running");
  if (!schedule.allow_overlap && status.last_job &&
      engine_.scheduler.jobs().find(*status.last_job) != nullptr) {
    return skip(cat("job ", *status.last_job, " had not finished"));
  }

  std::vector<Intake::Receipt> receipts;
  try {
    const Caller daemon{Uid{::geteuid()}, Role::owner};
    const std::string request =
        JsonObject().add("handler", schedule.handler).add("label", "schedule " + name).text();
    const auto members = JsonView(request).members();
    const Terms terms(engine_, daemon, Fields(members));
    Order order;
    order.add(terms, JsonView(schedule.args));
    if (engine_.disk.failure() || !engine_.intake.accept(order, daemon, false, {}, receipts, {[] {}, {}}))
      return;
    engine_.journal(*terms.spec->group).when_tried([this, name, before = status](const Error* failure) {
      if (failure == nullptr || !statuses_.contains(name)) return;
      statuses_[name] = before;
      timer_.set(wall_now() + 1s);
    });
  } catch (const std::exception& refusal) {
    return skip(refusal.what());
  }
  status.seen_until = now;
  status.last_run = now;
  status.last_job = receipts.front().id;
  status.skipped.clear();
  // In the job's own commit, so that a crash neither repeats the run nor loses it.
  engine_.disk.record().schedule_runs.push_back(stored(name, status));
}

}  // namespace poold
