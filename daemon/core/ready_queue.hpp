#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <queue>

#include "common/time.hpp"
#include "daemon/core/types.hpp"

namespace poold {

/// Job ids by falling priority, then rising id. Nothing is taken from the middle: entries that have gone
/// stale are dropped when they reach the front.
class ReadyQueue {
 public:
  struct Entry {
    JobId id{};
    Priority priority{};
    MonoTime since;
  };

  void clear() { lanes_.clear(); }
  void push(Entry entry) { lanes_[entry.priority].push(entry.id, entry.since); }
  [[nodiscard]] Entry front() const { return lanes_.begin()->second.front(lanes_.begin()->first); }

  void pop() {
    Lane& lane = lanes_.begin()->second;
    lane.pop();
    if (lane.empty()) lanes_.erase(lanes_.begin());
  }

  /// Of the jobs that are first at their priority, when the earliest joined.
  template <class IsCurrent>
  std::optional<MonoTime> oldest(IsCurrent is_current) {
    std::optional<MonoTime> oldest;
    for (auto& [priority, lane] : lanes_) {
      while (!lane.empty() && !is_current(lane.front(priority))) lane.pop();
      if (!lane.empty()) oldest = std::min(oldest.value_or(MonoTime::max()), lane.front(priority).since);
    }
    std::erase_if(lanes_, [](const auto& entry) { return entry.second.empty(); });
    return oldest;
  }

 private:
  /// Nearly all ids arrive in order, and those cost no comparison.
  class Lane {
   public:
    [[nodiscard]] bool empty() const { return in_order_.empty() && latecomers_.empty(); }

    void push(JobId id, MonoTime since) {
      if (!in_order_.empty() && in_order_.back() >= id) return latecomers_.emplace(id, since);
      in_order_.push_back(id);
      if (arrivals_.empty() || arrivals_.back().second != since) arrivals_.emplace_back(id, since);
      arrivals_.back().first = id;
    }

    [[nodiscard]] Entry front(Priority priority) const {
      if (latecomer_leads()) return {latecomers_.top().first, priority, latecomers_.top().second};
      return {in_order_.front(), priority, arrivals_.front().second};
    }

    void pop() {
      if (latecomer_leads()) return latecomers_.pop();
      if (arrivals_.front().first == in_order_.front()) arrivals_.pop_front();
      in_order_.pop_front();
    }

   private:
    using Arrival = std::pair<JobId, MonoTime>;

    [[nodiscard]] bool latecomer_leads() const {
      return !latecomers_.empty() && (in_order_.empty() || latecomers_.top().first < in_order_.front());
    }

    std::deque<JobId> in_order_;
    /// The last id of each run in `in_order_` that came at one time.
    std::deque<Arrival> arrivals_;
    std::priority_queue<Arrival, std::vector<Arrival>, std::greater<>> latecomers_;
  };

  std::map<Priority, Lane, std::greater<>> lanes_;
};

}  // namespace poold
