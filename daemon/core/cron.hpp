#pragma once

#include <cctz/time_zone.h>

#include <bitset>
#include <optional>
#include <string_view>

#include "common/time.hpp"

namespace poold {

/// Five cron fields, read as Debian's cron reads them.
class Cron {
 public:
  /// As in cron: a clock that is set back by up to this repeats nothing, and a larger step is a correction.
  static constexpr Duration largest_step_back = std::chrono::hours{3};
  /// Throws Invalid, naming the field, also for a date that never comes.
  explicit Cron(std::string_view text);

  /// The first time after `after`. When the clocks change, a time of day that is spelled out comes once:
  /// at the change if it is skipped. With a star for the minute or the hour, every real match counts.
  [[nodiscard]] std::optional<WallTime> next(WallTime after, const cctz::time_zone& zone) const;

 private:
  struct Field {
    std::bitset<60> values;
    bool star = false;

    [[nodiscard]] bool has(int value) const { return values[static_cast<std::size_t>(value)]; }
  };

  [[nodiscard]] bool matches(cctz::civil_day day) const;

  Field minutes_;
  Field hours_;
  Field days_;
  Field months_;
  Field weekdays_;
};

}  // namespace poold
