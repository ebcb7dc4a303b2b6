#include "daemon/runtime/meter.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold {

Meter::Meter(Engine& engine) : engine_(engine), timer_(engine.loop, [this] { sample(); }) {}

void Meter::look_up(const Group& group) {
  OfPool& pool = of(*group.pool);
  const std::string_view name = group.handler != nullptr ? group.key.handler : std::string_view();
  auto handler = pool.handlers.find(name);
  if (handler == pool.handlers.end()) handler = pool.handlers.try_emplace(std::string(name)).first;
  selected_ = {&group, &pool, &handler->second};
}

void Meter::sample_soon() {
  is_sampling_ = true;
  timer_.at(Trend::this_second() + std::chrono::seconds{1});
}

void Meter::sample() {
  is_sampling_ = false;
  selected_ = {};  // A reload may have moved the group.
  for (const auto& [name, pool] : engine_.catalog().pools()) {
    OfPool& counts = of(pool);
    Trend::Flow totals{.wait = {counts.wait.count(), counts.wait.sum},
                       .run = {counts.run.count(), counts.run.sum}};
    for (const auto& [handler_name, handler] : counts.handlers) {
      totals.succeeded += handler.finished[raw(State::succeeded)];
      totals.failed += handler.finished[raw(State::failed)];
    }
    const Tally jobs = pool.all_jobs();
    counts.trend.record(totals, {jobs[State::queued], jobs[State::running]});
  }
}

}  // namespace poold
