#pragma once

#include "daemon/runtime/changes.hpp"
#include "daemon/runtime/loop.hpp"
#include "daemon/runtime/settings.hpp"

namespace poold {

struct Engine;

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
  [[nodiscard]] const Status& status(const std::string& name) const { return statuses_.at(name); }

 private:
  void check();
  void fire(const std::string& name, const ScheduleSettings& schedule, WallTime now);
  static Setting stored(const std::string& name, const Status& status);

  Engine& engine_;
  ByName<Status> statuses_;
  WallTimer timer_;
};

}  // namespace poold
