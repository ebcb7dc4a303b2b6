#include "daemon/runtime/trend.hpp"

#include <algorithm>
#include <span>

namespace poold {

using namespace std::chrono_literals;

std::optional<double> Trend::Mean::value() const {
  return count > 0 ? std::optional(std::max(sum, 0.0) / static_cast<double>(count)) : std::nullopt;
}

void Trend::Flow::add(const Flow& other, int sign) {
  succeeded += sign * other.succeeded;
  failed += sign * other.failed;
  wait = {wait.count + sign * other.wait.count, wait.sum + sign * other.wait.sum};
  run = {run.count + sign * other.run.count, run.sum + sign * other.run.sum};
}

void Trend::record(const Flow& totals, Level level) {
  const MonoTime now = this_second();
  const auto kept =
      std::ranges::find_if(seconds_, [&](const auto& entry) { return entry.first > now - length; });
  if (kept != seconds_.begin()) earlier_ = std::prev(kept)->second.level;
  seconds_.erase(seconds_.begin(), kept);
  if (seconds_.empty()) seconds_.shrink_to_fit();
  if (totals == totals_ && level == (seconds_.empty() ? earlier_ : seconds_.back().second.level)) return;

  Flow flow = totals;
  flow.add(totals_, -1);
  totals_ = totals;
  seconds_.push_back({now, {flow, level}});
}

std::vector<Trend::Second> Trend::last(std::chrono::seconds span) const {
  std::vector<Second> dense;
  Level level = earlier_;
  auto next = seconds_.begin();
  const MonoTime now = this_second();
  for (MonoTime end = now - span + 1s; end <= now; end += 1s) {
    Flow flow;
    for (; next != seconds_.end() && next->first <= end; ++next) {
      level = next->second.level;
      if (next->first == end) flow = next->second.flow;
    }
    dense.push_back({flow, level});
  }
  return dense;
}

Trend::Summary Trend::summary() const {
  const std::vector<Second> minute = last(1min);
  const auto idle = std::ranges::find_if(minute.rbegin(), minute.rend(), [](const Second& second) {
    return second.level == Level{} && second.flow == Flow{};
  });
  // A trickle is idle between its jobs, and a burst that has just begun should not be thinned out.
  const bool has_backlog = minute.back().level.queued > 0;
  const std::span<const Second> seconds(has_backlog ? idle.base() : minute.begin(), minute.end());

  Summary summary;
  for (const Second& second : seconds) summary.flow.add(second.flow, +1);
  summary.rate =
      static_cast<double>(summary.flow.succeeded + summary.flow.failed) / static_cast<double>(seconds.size());

  const auto queued = [](const Second& second) { return second.level.queued; };
  const auto peak = std::ranges::max_element(seconds, {}, queued);
  if (const std::int64_t fall = queued(*peak) - queued(minute.back()); has_backlog && fall > 0)
    summary.time_to_empty = 1s * ((seconds.end() - peak - 1) * queued(minute.back()) / fall + 1);
  return summary;
}

}  // namespace poold
