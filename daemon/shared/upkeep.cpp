#include "daemon/shared/upkeep.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold::jetstream {
namespace {

/// A daemon reads all that is kept when it starts.
constexpr std::int64_t most_finished_jobs = 250'000;
constexpr Duration upkeep_interval = std::chrono::seconds{1};

}  // namespace

Upkeep::Upkeep(Engine& engine, const SharedPool& pool, Requests& requests, Follower& follower,
               const Names& names, Index& index, Outbox& outbox, Publisher& publisher)
    : engine_(engine),
      pool_(pool),
      requests_(requests),
      follower_(follower),
      names_(names),
      index_(index),
      outbox_(outbox),
      publisher_(publisher),
      feed_timer_(engine.loop, [this] { speak_for_feeders(); }),
      trim_timer_(engine.loop, [this] {
        abort_abandoned_orders();
        trim();
      }) {
  feed_timer_.after(upkeep_interval);
  trim_timer_.after(upkeep_interval);
}

void Upkeep::stop() {
  feed_timer_.cancel();
  trim_timer_.cancel();
}

void Upkeep::speak_for_feeders() {
  feed_timer_.after(Index::feeder_life / 4);
  for (const Batch* batch : engine_.watchers.fed_batches()) {
    if (follower_.is_reachable() && std::ranges::count(engine_.shared.of(*batch), &pool_) > 0)
      outbox_.send_record(record_of("feed", *batch), [](const Result<Effect>&) {});
  }
}

void Upkeep::abort_abandoned_orders() {
  if (!follower_.is_reachable() || !index_.has_open_orders()) return;
  // This daemon may be the one that is behind.
  follower_.catch_up(upkeep_interval, [this](const Error* failure) {
    for (const std::string& order : failure == nullptr ? index_.take_abandoned_orders() : Strings())
      outbox_.send_record(record_of("abort").add("order", order), [](const Result<Effect>&) {});
  });
}

void Upkeep::trim() {
  const auto again = [this](const auto&... /*outcome*/) { trim_timer_.after(upkeep_interval); };
  if (!follower_.is_reachable()) return again();
  const Settings& settings = *engine_.settings;
  const TrimPlan plan =
      index_.plan_trim({index_.server_time() - settings.keep, settings.keep_bytes, most_finished_jobs},
                       settings.keep / 10, follower_.position());
  if (plan.record.text() == "{}" || plan.record.text().size() > outbox_.largest_record())
    return publisher_.reissue(plan.in_the_way, false, 0, again);
  outbox_.send_record(plan.record, [this, again, floor = plan.floor](Result<Effect> effect) {
    if (effect.error() != nullptr || effect.value().count == 0) return again();
    requests_.ask("$JS.API.STREAM.PURGE." + names_.stream, JsonObject().add("seq", floor).text(), again);
  });
}

}  // namespace poold::jetstream
