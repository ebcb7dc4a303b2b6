#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "daemon/core/job_id.hpp"

namespace poold {

enum class GroupId : std::int64_t {};
enum class Uid : std::uint32_t {};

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
