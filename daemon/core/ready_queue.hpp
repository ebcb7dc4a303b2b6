#pragma once

#include <deque>
#include <functional>
#include <map>
#include <queue>

#include "daemon/core/types.hpp"

namespace poold {

/// Job ids by falling priority, then rising id. Nothing is taken from the middle: the scheduler skips
/// entries that have gone stale when they reach the front.
class ReadyQueue {
 public:
  struct Entry {
    JobId id;
    Priority priority;
  };

  [[nodiscard]] bool empty() const { return lanes_.empty(); }
  void clear() { lanes_.clear(); }

  void push(Entry entry) {
    Lane& lane = lanes_[entry.priority];
    if (lane.in_order.empty() || lane.in_order.back() < entry.id) {
      lane.in_order.push_back(entry.id);
    } else {
      lane.latecomers.push(entry.id);
    }
  }

  [[nodiscard]] Entry front() const {
    const auto& [priority, lane] = *lanes_.begin();
    return {lane.latecomer_leads() ? lane.latecomers.top() : lane.in_order.front(), priority};
  }

  void pop() {
    Lane& lane = lanes_.begin()->second;
    if (lane.latecomer_leads()) {
      lane.latecomers.pop();
    } else {
      lane.in_order.pop_front();
    }
    if (lane.in_order.empty() && lane.latecomers.empty()) lanes_.erase(lanes_.begin());
  }

 private:
  /// Nearly all ids arrive in order, and those cost no comparison.
  struct Lane {
    std::deque<JobId> in_order;
    std::priority_queue<JobId, std::vector<JobId>, std::greater<>> latecomers;

    [[nodiscard]] bool latecomer_leads() const {
      return !latecomers.empty() && (in_order.empty() || latecomers.top() < in_order.front());
    }
  };

  std::map<Priority, Lane, std::greater<>> lanes_;
};

}  // namespace poold
