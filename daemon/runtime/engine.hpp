#pragma once

#include "daemon/core/scheduler.hpp"
#include "daemon/runtime/batches.hpp"
#include "daemon/runtime/body_cache.hpp"
#include "daemon/runtime/descriptor_budget.hpp"
#include "daemon/runtime/dispatcher.hpp"
#include "daemon/runtime/events.hpp"
#include "daemon/runtime/governor.hpp"
#include "daemon/runtime/intake.hpp"
#include "daemon/runtime/journal.hpp"
#include "daemon/runtime/meter.hpp"
#include "daemon/runtime/pool_control.hpp"
#include "daemon/runtime/recorder.hpp"
#include "daemon/runtime/retention.hpp"
#include "daemon/runtime/schedules.hpp"
#include "daemon/runtime/shared_pools.hpp"
#include "daemon/runtime/shutdown.hpp"
#include "daemon/runtime/watchers.hpp"

namespace poold {

/// The core together with the parts that act for it on the event loop. Only the loop's thread may touch it.
struct Engine : Pinned {
  Engine(Loop& event_loop, SettingsRef first_settings, Ledger& running, std::unique_ptr<Store> disk_store,
         std::unique_ptr<Store> memory_store);

  /// Takes up what the store holds. Throws if it cannot be read.
  void start(bool paused);
  void reconfigure(SettingsRef next);

  Journal& journal(const Group& group) { return group.key.durable ? disk : memory; }
  [[nodiscard]] const LogFolder& logs(bool durable) const { return durable ? disk_logs : memory_logs; }
  Catalog& catalog() { return scheduler.catalog(); }

  /// Journal::when_tried and when_saved, for both journals.
  void when_all_tried(Done done);
  void when_all_saved(Done done);

  Loop& loop;
  SettingsRef settings;
  Ledger& ledger;
  LogFolder disk_logs;
  LogFolder memory_logs;
  Scheduler scheduler;
  Watchers watchers;
  Events events{scheduler};
  Meter meter{*this};
  DescriptorBudget descriptors;
  Journal disk;
  /// For pools with durable = false.
  Journal memory;
  BodyCache bodies{*this};
  Intake intake{*this};
  Recorder recorder{*this};
  Dispatcher dispatcher{*this};
  PoolControl pools{*this};
  Batches batches{*this};
  Governor governor{*this};
  Retention disk_retention{*this, disk};
  Retention memory_retention{*this, memory};
  Schedules schedules{*this};
  Shutdown shutdown{*this};
  SharedPools shared{*this};

 private:
  void committed(Journal& journal, const Changes& changes, const Error* failure);
};

}  // namespace poold
