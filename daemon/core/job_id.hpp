#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/text.hpp"

namespace poold {

/// A number, with the job's Home in its high bits.
enum class JobId : std::int64_t {};

/// Who gave a job its number: this daemon, or a shared pool. The value means nothing to another process.
enum class Home : std::uint16_t { local };  // NOLINT(performance-enum-size): it is a number

inline constexpr std::int64_t numbers_per_home = std::int64_t{1} << 48;
/// Above every id that can be given out.
inline constexpr JobId beyond_all_jobs{std::int64_t{1} << 62};

constexpr JobId id_in(Home home, std::int64_t number) {
  return JobId{raw(home) * numbers_per_home + number};
}
constexpr Home home_of(JobId id) {
  return static_cast<Home>(raw(id) / numbers_per_home);
}
constexpr std::int64_t number_of(JobId id) {
  return raw(id) % numbers_per_home;
}
constexpr bool is_shared(JobId id) {
  return raw(id) >= numbers_per_home;
}

/// Homes are named for the whole process, so that an id can be written wherever it goes.
Home make_home(const std::string& pool);
std::optional<Home> find_home(std::string_view pool);

/// "7", or "POOL:7".
void append(std::string& out, JobId id);
/// The second form in quotes.
void write_json(std::string& out, JobId id);

constexpr JobId operator+(JobId id, std::int64_t steps) {
  return JobId{raw(id) + steps};
}
constexpr JobId operator-(JobId id, std::int64_t steps) {
  return JobId{raw(id) - steps};
}
constexpr std::int64_t operator-(JobId later, JobId earlier) {
  return raw(later) - raw(earlier);
}
constexpr JobId& operator++(JobId& id) {
  return id = id + 1;
}

/// Also drops repeats.
inline void sort_ids(std::vector<JobId>& ids, bool downward = false) {
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  if (downward) std::ranges::reverse(ids);
}

}  // namespace poold
