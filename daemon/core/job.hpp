#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/rules.hpp"

namespace poold {

struct Group;

/// What a submitter asked for, other than the handler and the args.
struct JobOptions {
  PolicyOverrides policy;
  std::optional<WallTime> due;
  std::vector<JobId> after;
  std::string key;
  Duration key_for{};
  std::string serial;
  std::string label;

  bool operator==(const JobOptions&) const = default;
};

/// Shared by all jobs that were submitted alike.
struct Spec {
  Group* group = nullptr;
  JobOptions options;

  /// Whether its start follows from another job's outcome, which must then be on disk first.
  [[nodiscard]] bool follows_others() const { return !options.after.empty() || !options.serial.empty(); }
};
using SpecRef = std::shared_ptr<const Spec>;

/// All that memory holds of most unfinished jobs: 24 bytes.
struct Job {
  SpecRef spec;
  std::uint32_t bytes = 0;
  std::uint32_t attempts : 26;
  State state : 4;
  /// Whether the scheduler has notes on it.
  bool noted : 1;
  /// While it runs: its `on_interrupt` as that stood at the start, whatever a reload has done since.
  bool fails_if_interrupted : 1;

  explicit operator bool() const { return spec != nullptr; }
};

/// What has happened to an unfinished job and must outlast a restart. Most jobs never have any.
struct Marks {
  std::uint32_t attempts = 0;
  /// Retries used.
  std::int32_t failures = 0;
  /// Attempts in a row during which the daemon died.
  std::int32_t crashes = 0;
  /// The end of a backoff.
  std::optional<WallTime> due;
  std::optional<Priority> priority;
  /// Set while an attempt runs.
  std::optional<OnInterrupt> running;
  bool cancelling = false;
};

/// A job that has just reached a final state.
struct Ended {
  JobId id{};
  SpecRef spec;
  std::uint32_t bytes = 0;
  std::uint32_t attempts = 0;
  State state = State::succeeded;
  Reason reason = Reason::none;
  /// The job whose failure ended this one.
  JobId culprit{};
};

}  // namespace poold
