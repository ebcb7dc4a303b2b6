#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "common/text.hpp"

namespace poold {

enum class JobId : std::int64_t {};
enum class GroupId : std::int64_t {};
enum class Uid : std::uint32_t {};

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
/// Above every id that can be given out.
inline constexpr JobId beyond_all_jobs{std::int64_t{1} << 62};

/// Also drops repeats.
inline void sort_ids(std::vector<JobId>& ids, bool downward = false) {
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  if (downward) std::ranges::reverse(ids);
}

// The numbers of State and Reason are stored: add to the end, never reorder.

/// `storing` lasts from a submit to its commit, and no client sees it.
enum class State : std::uint8_t {
  storing,
  scheduled,
  blocked,
  queued,
  running,
  succeeded,
  failed,
  cancelled
};
inline constexpr auto state_names = std::to_array<std::string_view>(
    {"storing", "scheduled", "blocked", "queued", "running", "succeeded", "failed", "cancelled"});
inline constexpr std::array final_states{State::succeeded, State::failed, State::cancelled};

constexpr bool is_final(State state) {
  return state > State::running;
}
constexpr std::string_view name_of(State state) {
  return state_names[raw(state)];
}

enum class Reason : std::uint8_t {
  none,
  exit,
  signal,
  timeout,
  spawn,
  error,
  worker_lost,
  interrupted,
  dependency,
};
inline constexpr auto reason_names = std::to_array<std::string_view>(
    {"", "exit", "signal", "timeout", "spawn", "error", "worker_lost", "interrupted", "dependency"});

constexpr std::string_view name_of(Reason reason) {
  return reason_names[raw(reason)];
}

enum class OnInterrupt : std::uint8_t { requeue, fail };
inline constexpr auto on_interrupt_names = std::to_array<std::string_view>({"requeue", "fail"});

enum class Scaling : std::uint8_t { fixed, dynamic, elastic };
inline constexpr auto scaling_names = std::to_array<std::string_view>({"fixed", "dynamic", "elastic"});

using Priority = std::int32_t;

}  // namespace poold
