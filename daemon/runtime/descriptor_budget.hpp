#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <cstdint>

#include "daemon/runtime/loop.hpp"

namespace poold {

/// Shares out the descriptors that the daemon may open, so that neither clients nor jobs can starve the
/// other, or the store. Whoever finds no room waits.
class DescriptorBudget {
 public:
  /// Both ends of two pipes, a pidfd and two log files. A warm worker has one end of two more pipes.
  static constexpr std::int64_t for_process = 7;
  static constexpr std::int64_t for_warm_worker = 9;

  DescriptorBudget() {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    constexpr rlim_t own_use = 32;
    total_ = static_cast<std::int64_t>(
        std::clamp<rlim_t>(limit.rlim_cur, own_use + 4 * for_process, 1U << 20U) - own_use);
  }

  [[nodiscard]] bool has_room_for_client() const {
    return clients < total_ / 4 * 3 && clients + processes < total_;
  }
  [[nodiscard]] bool has_room_for_process() const {
    return processes + for_process <= total_ - std::max(clients, total_ / 8);
  }

  std::int64_t clients = 0;
  std::int64_t processes = 0;
  WaitingList freed;

 private:
  std::int64_t total_;
};

}  // namespace poold
