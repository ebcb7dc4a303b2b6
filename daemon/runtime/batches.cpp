#include "daemon/runtime/batches.hpp"

#include "common/random.hpp"
#include "daemon/runtime/engine.hpp"
#include "proto/json_writer.hpp"

namespace poold {

void Batches::restore(const Setting& setting) {
  const JsonView stored(setting.value);
  Batch* batch =
      engine_.catalog().find_batch(static_cast<Uid>(stored["owner"].integer()), stored["name"].string());
  if (batch == nullptr) {
    engine_.disk.record().settings.push_back({SettingKind::batch, setting.name, {}});
    return;
  }
  batch->max_failures = stored["max_failures"].integer();
  batch->open = stored["open"].is_true();
  batch->halted = stored["halted"].is_true();
}

std::string Batches::new_name(Uid owner) {
  // From the next job's id, so that a name does not come round again after a restart.
  last_number_ = std::max(last_number_, raw(engine_.intake.next_id()) - 1);
  for (;;) {
    std::string name = cat("map-", ++last_number_);
    // Other daemons count too, and their batches meet this one's in a shared pool.
    if (!engine_.shared.all().empty()) append_all(name, '-', random_hex(4));
    if (engine_.catalog().find_batch(owner, name) == nullptr && engine_.catalog().find_pool(name) == nullptr)
      return name;
  }
}

void Batches::limit_failures(Batch& batch, std::int64_t max_failures) {
  if (std::exchange(batch.max_failures, max_failures) != max_failures) save(batch);
}

bool Batches::has_feeder(const Batch& batch) const {
  return engine_.watchers.has_feeder(batch) || (batch.open && batch.fed_elsewhere_until > wall_now());
}

void Batches::set_halted(Batch& batch, bool halted) {
  if (std::exchange(batch.halted, halted) != halted) save(batch);
}

void Batches::set_open(Batch& batch, bool open) {
  batch.is_used = true;
  if (std::exchange(batch.open, open) != open) save(batch);
  engine_.dispatcher.wake();
}

void Batches::save(const Batch& batch) {
  JsonObject stored;
  stored.add("owner", batch.owner)
      .add("name", batch.name)
      .add("max_failures", batch.max_failures)
      .add("open", batch.open)
      .add("halted", batch.halted);
  const bool is_plain = batch.max_failures == 0 && !batch.open && !batch.halted;
  engine_.disk.record().settings.push_back(
      {SettingKind::batch, cat(batch.owner, '/', batch.name), is_plain ? "" : stored.text()});
}

}  // namespace poold
