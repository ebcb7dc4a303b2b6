#include "daemon/runtime/retention.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

constexpr std::int64_t outcomes_in_memory = 10'000;
constexpr Bytes outcome_bytes_in_memory = 256 * mib;

}  // namespace

Retention::Retention(Engine& engine, Journal& journal)
    : engine_(engine), journal_(journal), timer_(engine.loop, [this] { enforce(); }) {}

void Retention::configure() {
  if (journal_.is_durable() || journal_.usage().jobs > 0) enforce();
}

RetentionRules Retention::rules() const {
  const Settings& settings = *engine_.settings;
  const WallTime cutoff = wall_now() - settings.keep;
  if (journal_.is_durable()) return {cutoff, settings.keep_bytes, std::nullopt};
  return {cutoff, std::min(settings.keep_bytes, outcome_bytes_in_memory), outcomes_in_memory};
}

void Retention::note_outcomes() {
  const Usage usage = journal_.usage();
  floor_ = {std::min(floor_.jobs, usage.jobs), std::min(floor_.bytes, usage.bytes)};
  const RetentionRules limits = rules();
  if (usage.bytes > std::max(limits.most_bytes, floor_.bytes + floor_.bytes / 64) ||
      (limits.most_jobs && usage.jobs > std::max(*limits.most_jobs, floor_.jobs + jobs_per_row))) {
    enforce();
  } else if (!has_timer_) {
    wake_for(wall_now());
  }
}

void Retention::enforce() {
  if (engine_.shutdown.is_closing() || std::exchange(busy_, true)) return;
  has_timer_ = false;
  run_slice([limits = rules()](Store& store) { return store.retain(limits); },
            [this](Result<Pruned> result) {
              busy_ = false;
              if (const Error* failure = result.error()) {
                if (failure->kind() != ErrorKind::stopping) log::warn("cannot prune: ", failure->what());
                floor_ = journal_.usage();
                has_timer_ = true;
                timer_.set(wall_now() + std::chrono::minutes{1});
              } else if (result.value().more) {
                enforce();
              } else {
                floor_ = result.value().left;
                if (result.value().oldest || !has_timer_) wake_for(result.value().oldest);
              }
            });
}

/// A little late, so that jobs are pruned many at a time.
void Retention::wake_for(std::optional<WallTime> oldest) {
  const Duration keep = engine_.settings->keep;
  const Duration slack =
      std::clamp<Duration>(keep / 64, std::chrono::milliseconds{200}, std::chrono::hours{1});
  has_timer_ = oldest.has_value();
  timer_.set(oldest ? std::optional(std::max(*oldest + keep, wall_now()) + slack) : std::nullopt);
}

void Retention::prune(const Selection& selection, WallTime finished_before, Then<std::int64_t> then,
                      std::int64_t so_far) {
  run_slice([=](Store& store) { return store.prune(selection, finished_before); },
            [=, this, then = std::move(then)](Result<Pruned> result) {
              if (const Error* failure = result.error()) {
                then(*failure);
              } else if (result.value().more) {
                prune(selection, finished_before, then, so_far + result.value().jobs);
              } else {
                then(so_far + result.value().jobs);
              }
            });
}

void Retention::run_slice(std::function<Pruned(Store&)> slice, Then<Pruned> then) {
  journal_.ask<Pruned>(
      [slice = std::move(slice), &logs = engine_.logs(journal_.is_durable())](Store& store) {
        Pruned pruned = slice(store);
        for (const auto& [id, attempt] : pruned.logs) logs.remove(id, attempt);
        return pruned;
      },
      [this, then = std::move(then)](Result<Pruned> result) {
        if (result.error() == nullptr) {
          for (const auto& forgotten : result.value().unclaimed_failures) {
            engine_.catalog().group(forgotten.first).count([&](Tally& tally) {
              tally.unclaimed_failures -= forgotten.second;
            });
          }
        }
        then(std::move(result));
      });
}

}  // namespace poold
