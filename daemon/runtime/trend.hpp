#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/time.hpp"

namespace poold {

/// One pool's recent past, second by second. Seconds in which nothing happened take no room.
class Trend {
 public:
  static constexpr std::chrono::seconds length{900};

  struct Mean {
    std::int64_t count = 0;
    double sum = 0;

    /// In seconds.
    [[nodiscard]] std::optional<double> value() const;
    bool operator==(const Mean&) const = default;
  };

  struct Flow {
    std::int64_t succeeded = 0;
    std::int64_t failed = 0;
    Mean wait;
    Mean run;

    void add(const Flow& other, int sign);
    bool operator==(const Flow&) const = default;
  };

  struct Level {
    std::int64_t queued = 0;
    std::int64_t running = 0;
    bool operator==(const Level&) const = default;
  };

  /// What happened in it, and how things stood at its end.
  struct Second {
    Flow flow;
    Level level;
  };

  /// Of the last minute, or of the time since the pool was last idle if that is less.
  struct Summary {
    /// Jobs that ended in a second.
    double rate = 0;
    Flow flow;
    /// At the pace at which the queue has shrunk since its peak. None if it has not.
    std::optional<Duration> time_to_empty;
  };

  static MonoTime this_second() { return std::chrono::floor<std::chrono::seconds>(mono_now()); }

  /// For the second that has just ended. `totals` are since the daemon started.
  void record(const Flow& totals, Level level);
  /// The last whole seconds, oldest first.
  [[nodiscard]] std::vector<Second> last(std::chrono::seconds span) const;
  [[nodiscard]] Summary summary() const;

 private:
  /// By the time at which each ended.
  std::vector<std::pair<MonoTime, Second>> seconds_;
  /// Before the first of those.
  Level earlier_;
  Flow totals_;
};

}  // namespace poold
