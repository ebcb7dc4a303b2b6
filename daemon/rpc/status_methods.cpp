// Methods that say how the pools are doing.

#include "daemon/rpc/connection.hpp"
#include "daemon/rpc/methods.hpp"
#include "daemon/rpc/waiting.hpp"
#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

JsonObject pool_json(Engine& engine, const Pool& pool) {
  JsonObject object;
  const SharedPool* shared = engine.shared.of(pool);
  const SharedPool::Pause everywhere = shared != nullptr ? shared->pause_state() : SharedPool::Pause{};
  object.add("paused", pool.paused || everywhere.holds())
      .add_given("paused_until", everywhere.holds() ? everywhere.until : engine.pools.paused_until(pool));
  if (shared != nullptr) {
    object.add("shared", true)
        .add("running_here", pool.crew.load())
        .add_given("paused_all_hosts", everywhere.holds());
    const SharedPool::Health health = shared->health();
    object.add_given("set_aside", health.set_aside).add_given("notice", health.notice);
  }
  object.add("min_workers", pool.rules.min_workers)
      .add("max_workers", pool.exists ? pool.rules.max_workers : 0)
      .add("limit", pool.limit());
  object.add("workers", pool.crew.size()).add("idle", pool.crew.idle());
  add_state_counts(object, pool.all_jobs(), pool.job_limit());
  object.add("scaling", scaling_names[raw(pool.rules.scaling)])
      .add("warm", pool.rules.warm)
      .add("durable", pool.rules.durable);
  object.add("worker_concurrency", pool.rules.worker_concurrency);
  return std::move(object.add_given("problem", engine.pools.problem_of(pool)));
}

void status(Call& call, const Fields& /*params*/, const Host& host) {
  Engine& engine = call.engine;
  JsonObject pools;
  for (const auto& [name, pool] : engine.catalog().pools()) {
    if (engine.pools.is_shown(pool)) pools.add(name, pool_json(engine, pool));
  }
  JsonObject result;
  result.add("state", engine.shutdown.state())
      .add("version", POOLD_VERSION)
      .add("pid", ::getpid())
      .add("pools", pools);
  if (const std::optional<Error>& failure = engine.disk.failure()) result.add("problem", failure->what());
  call.answer(result.add("containment", host.containment).add_given("outdated", host.is_outdated()));
}

JsonObject history_json(const std::vector<Trend::Second>& seconds) {
  JsonObject history;
  const auto add = [&](std::string_view name, auto value_of) {
    std::vector<decltype(value_of(Trend::Second{}))> values(seconds.size());
    std::ranges::transform(seconds, values.begin(), value_of);
    history.add(name, values);
  };
  add("succeeded", [](const Trend::Second& second) { return second.flow.succeeded; });
  add("failed", [](const Trend::Second& second) { return second.flow.failed; });
  add("queued", [](const Trend::Second& second) { return second.level.queued; });
  add("running", [](const Trend::Second& second) { return second.level.running; });
  add("wait", [](const Trend::Second& second) { return second.flow.wait.value(); });
  add("run", [](const Trend::Second& second) { return second.flow.run.value(); });
  return history;
}

JsonObject handlers_json(const Meter::OfPool& counts) {
  JsonObject handlers;
  for (const auto& [name, handler] : counts.handlers) {
    JsonObject shown;
    for (const State state : final_states) shown.add(name_of(state), handler.finished[raw(state)]);
    const auto& failures = handler.failed_attempts;
    if (!name.empty())
      handlers.add(name, shown.add("failed_attempts", std::reduce(failures.begin(), failures.end())));
  }
  return handlers;
}

void stats(Call& call, const Fields& params, const Host& /*host*/) {
  Engine& engine = call.engine;
  const std::chrono::seconds span{params.integer("seconds", 0, Trend::length.count()).value_or(60)};
  JsonObject pools;
  for (auto& [name, pool] : engine.catalog().pools()) {
    if (!engine.pools.is_shown(pool)) continue;
    const Meter::OfPool& counts = engine.meter.of(pool);
    const Trend::Summary summary = counts.trend.summary();
    JsonObject shown;
    shown.add("rate", summary.rate)
        .add("wait", summary.flow.wait.value())
        .add("run", summary.flow.run.value());
    shown.add("oldest_queued", engine.pools.longest_wait(pool)).add("time_to_empty", summary.time_to_empty);
    pools.add(
        name,
        shown.add("handlers", handlers_json(counts)).add("history", history_json(counts.trend.last(span))));
  }
  call.answer_when_tried(JsonObject().add("at", wall_now()).add("pools", pools));
}

void dashboard(Call& call, const Fields& params, const Host& host) {
  call.engine.shutdown.refuse_if_stopping();
  call.answer(JsonObject().add(
      "url", host.dashboard_link(call.connection()->peer(), call.caller, params.flag("renew"))));
}

}  // namespace

void add_state_counts(JsonObject& object, const Tally& tally, std::int64_t running_limit) {
  const Tally shown = tally.as_stored(running_limit);
  for (std::size_t state = 1; state < state_names.size(); ++state)
    object.add(state_names[state], shown.by_state[state]);
}

std::vector<Method> status_methods() {
  return {{"status", {}, status, Method::Sight::reads},
          {"stats", {"seconds"}, stats},
          {"dashboard", {"renew"}, dashboard}};
}

}  // namespace poold
