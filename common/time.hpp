#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace poold {

using Duration = std::chrono::microseconds;
/// For what is stored or shown.
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;
/// For timeouts and idleness, which a step of the clock must not disturb.
using MonoTime = std::chrono::time_point<std::chrono::steady_clock, Duration>;

struct Now {
  MonoTime mono;
  WallTime wall;
};

inline MonoTime mono_now() {
  return std::chrono::floor<Duration>(std::chrono::steady_clock::now());
}
inline WallTime wall_now() {
  return std::chrono::floor<Duration>(std::chrono::system_clock::now());
}
inline Now read_clocks() {
  return {mono_now(), wall_now()};
}

/// RFC 3339 in UTC, to the microsecond.
std::string format_time(WallTime time);

/// RFC 3339, with any offset. Throws Invalid.
WallTime parse_time(std::string_view text);

}  // namespace poold
