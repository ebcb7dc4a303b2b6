#include "daemon/runtime/engine.hpp"

#include <filesystem>

#include "daemon/runtime/recovery.hpp"

namespace poold {
namespace {

void wait_for_both(Engine& engine, void (Journal::*wait)(Done), Done done) {
  (engine.memory.*wait)([&engine, wait, done = std::move(done)](const Error* failure) {
    if (failure != nullptr) {
      done(failure);
    } else {
      (engine.disk.*wait)(done);
    }
  });
}

}  // namespace

Engine::Engine(Loop& event_loop, SettingsRef first_settings, Ledger& running,
               std::unique_ptr<Store> disk_store, std::unique_ptr<Store> memory_store)
    : loop(event_loop),
      settings(std::move(first_settings)),
      ledger(running),
      disk_logs(settings->state_dir + "/logs"),
      memory_logs(settings->state_dir + "/logs/not-durable"),
      scheduler(std::random_device{}(),
                [this](JobId id, const Job& job) { return dispatcher.readiness_of(id, job); }),
      disk(loop, std::move(disk_store), true, std::bind_front(&Engine::committed, this)),
      memory(loop, std::move(memory_store), false, std::bind_front(&Engine::committed, this)) {}

void Engine::start(bool paused) {
  std::filesystem::remove_all(memory_logs.path());
  make_private_folders(memory_logs.path());

  const Snapshot snapshot = disk.store().load(wall_now());
  for (const StoredGroup& stored : snapshot.groups) {
    catalog().group(stored.key, stored.id).count([&](Tally& tally) { tally.add(stored.tally, +1); });
  }
  for (const Setting& setting : snapshot.settings) {
    if (setting.kind == SettingKind::pool) pools.restore(setting);
    if (setting.kind == SettingKind::schedule) schedules.restore(setting);
  }
  intake.start_from(first_free_id(ledger, snapshot));
  pools.configure();
  if (paused) pools.pause(nullptr, std::nullopt);
  recover_jobs(*this, snapshot);
  for (const Setting& setting :
       snapshot.settings) {  // Afterwards, or a halted batch would cancel what it had let run.
    if (setting.kind == SettingKind::batch) batches.restore(setting);
  }
  reconfigure(settings);
}

void Engine::reconfigure(SettingsRef next) {
  settings = std::move(next);
  log::configure(settings->log_level, settings->log_format);
  pools.configure();
  shared.configure();
  schedules.configure();
  disk_retention.configure();
  memory_retention.configure();
  dispatcher.wake();
}

void Engine::when_all_tried(Done done) {
  wait_for_both(*this, &Journal::when_tried, std::move(done));
}
void Engine::when_all_saved(Done done) {
  wait_for_both(*this, &Journal::when_saved, std::move(done));
}

void Engine::committed(Journal& journal, const Changes& changes, const Error* failure) {
  if (journal.is_durable()) {
    scheduler.set_store_failing(failure != nullptr);
    intake.note_refusals(changes, failure != nullptr);
  }
  intake.settle(changes, failure != nullptr);
  recorder.count_saved(changes);
  if (!changes.outcomes.empty()) (journal.is_durable() ? disk_retention : memory_retention).note_outcomes();
  dispatcher.resume_stalled();
  if (!changes.submissions.empty()) meter.note_activity();
  dispatcher.wake();
}

}  // namespace poold
