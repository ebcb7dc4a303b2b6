#pragma once

#include <algorithm>

#include "daemon/core/pool.hpp"

namespace poold {

/// The share of the last moment, from 0 to 1, in which some task stood still for want of each resource.
struct Pressure {
  double cpu = 0;
  double memory = 0;
};

/// An elastic pool's next limit, before its bounds are applied. Between the two pairs of thresholds it rests.
inline int next_elastic_limit(const Pool& pool, Pressure pressure) {
  const int limit = pool.limit();
  if (pressure.cpu > 0.6 || pressure.memory > 0.1) return limit - std::max(1, limit / 4);
  const bool backlog = pool.tally[State::queued] > 0 && pool.crew.size() >= limit;
  if (backlog && pressure.cpu < 0.3 && pressure.memory < 0.02) return limit + std::max(1, limit / 2);
  return limit;
}

}  // namespace poold
