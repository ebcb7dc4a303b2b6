#pragma once

#include <array>
#include <cstdint>
#include <numeric>

#include "common/time.hpp"

namespace poold {

struct Histogram {
  static constexpr auto bounds = [] {
    using namespace std::chrono_literals;
    return std::to_array<Duration>({250us, 1ms, 5ms, 25ms, 100ms, 250ms, 1s, 5s, 15s, 1min, 5min, 30min, 2h});
  }();

  /// Those up to each bound and above the one before, then those above all.
  std::array<std::int64_t, bounds.size() + 1> counts{};
  /// In seconds: a long backlog's waits would overflow a Duration.
  double sum = 0;

  void add(Duration value) {
    std::size_t bucket = 0;
    while (bucket < bounds.size() && value > bounds[bucket]) ++bucket;
    ++counts[bucket];
    sum += static_cast<double>(value.count()) * 1e-6;
  }

  void add(const Histogram& other) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
    sum += other.sum;
  }

  [[nodiscard]] std::int64_t count() const {
    return std::accumulate(counts.begin(), counts.end(), std::int64_t{0});
  }
};

}  // namespace poold
