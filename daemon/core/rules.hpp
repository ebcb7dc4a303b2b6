#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/units.hpp"
#include "daemon/core/types.hpp"

// What the config tells the core.
namespace poold {

/// Job options as a handler's config or a submitter spelled them out.
struct PolicyOverrides {
  std::optional<Duration> timeout;
  std::optional<Duration> kill_grace;
  std::optional<Duration> backoff;
  std::optional<Duration> max_backoff;
  std::optional<std::int32_t> retries;
  std::optional<Priority> priority;
  std::optional<OnInterrupt> on_interrupt;

  bool operator==(const PolicyOverrides&) const = default;
};

struct Policy {
  /// Zero means none.
  Duration timeout{};
  Duration kill_grace = std::chrono::seconds{10};
  Duration backoff = std::chrono::seconds{1};
  Duration max_backoff = std::chrono::hours{1};
  std::int32_t retries = 0;
  OnInterrupt on_interrupt = OnInterrupt::requeue;

  [[nodiscard]] Policy with(const PolicyOverrides& overrides) const {
    return {overrides.timeout.value_or(timeout), overrides.kill_grace.value_or(kill_grace),
            overrides.backoff.value_or(backoff), overrides.max_backoff.value_or(max_backoff),
            overrides.retries.value_or(retries), overrides.on_interrupt.value_or(on_interrupt)};
  }
};

struct HandlerRules {
  Policy policy;
  /// None where the submitter chooses.
  std::optional<std::string> pool;
  bool warm = false;
  /// Its place in the runtime's list of handlers.
  std::size_t index = 0;
};

struct PoolRules {
  int min_workers = 0;
  int max_workers = 1;
  Scaling scaling = Scaling::dynamic;
  int scale_threshold = 1;
  Duration idle_timeout = std::chrono::seconds{30};
  std::int64_t queue_size = 10'000'000;
  Bytes queue_bytes = 2 * gib;
  /// The least time between two starts.
  Duration start_interval{};
  int worker_concurrency = 1;
  bool warm = false;
  bool durable = true;
  bool shared = false;
};

template <class Value>
using ByName = std::map<std::string, Value, std::less<>>;

}  // namespace poold
