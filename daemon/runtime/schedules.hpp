#pragma once

#include <set>

#include "daemon/runtime/changes.hpp"
#include "daemon/runtime/loop.hpp"
#include "daemon/runtime/settings.hpp"

namespace poold {

struct Engine;
class Order;
class SharedPool;

/// Submits jobs by the clock.
class Schedules : Pinned {
 public:
  struct Status {
    /// The cron text and the zone that `seen_until` applies to.
    std::string rule;
    /// Every time up to here has been dealt with.
    WallTime seen_until;
    std::optional<WallTime> last_run;
    std::optional<JobId> last_job;
    std::optional<WallTime> next_run;
    /// Why the last time passed without a job.
    std::string skipped;
  };

  explicit Schedules(Engine& engine);

  void restore(const Setting& setting);
  void configure();
  [[nodiscard]] Status status(const std::string& name) const;

 private:
  void check();
  void fire(const std::string& name, const ScheduleSettings& schedule, WallTime now);
  void fire_shared(const std::string& name, SharedPool& pool);
  /// Returns false, having called `skip`, if this time is to pass without a job.
  bool should_run(const std::string& name, const ScheduleSettings& schedule, const Status& known,
                  WallTime now);
  void skip(const std::string& name, const std::string& why, WallTime now);
  /// Calls `submit` with the schedule's job. Skips this time if it is refused.
  void order(const std::string& name, const ScheduleSettings& schedule, WallTime now,
             const std::function<void(const Order&)>& submit);
  [[nodiscard]] SharedPool* shared_pool_of(const ScheduleSettings& schedule) const;
  static Setting stored(const std::string& name, const Status& status);

  Engine& engine_;
  ByName<Status> statuses_;
  /// Those that wait for a shared pool's answer.
  std::set<std::string> firing_;
  WallTimer timer_;
};

}  // namespace poold
