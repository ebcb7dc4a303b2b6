#pragma once

#include <algorithm>
#include <map>

#include "daemon/core/scheduler.hpp"

namespace poold {

/// The rules of the job states in their plainest form: no queues and no counts, only searches.
class Model {
 public:
  struct Entry {
    std::string pool;
    JobOptions options;
    bool in_batch = false;
    Priority priority = 0;
    /// Set once it has ended.
    std::optional<State> outcome;
    bool running = false;
    bool cancelling = false;
    int failures = 0;
    std::optional<WallTime> due;
    /// When it last joined its serial line.
    int joined = 0;
  };

  static constexpr int max_failures = 12;
  /// The same as max_backoff, which leaves no room for jitter.
  static constexpr Duration backoff = std::chrono::milliseconds{40};

  std::map<JobId, Entry> jobs;
  bool batch_halted = false;

  [[nodiscard]] State state_of(JobId id, WallTime now) const {
    const Entry& job = jobs.at(id);
    if (job.outcome || job.running) return job.outcome.value_or(State::running);
    if (job.due > now) return State::scheduled;
    const bool has_parent =
        std::ranges::any_of(job.options.after, [&](JobId parent) { return !jobs.at(parent).outcome; });
    const bool is_behind = !job.options.serial.empty() && std::ranges::any_of(jobs, [&](const auto& other) {
      return !other.second.outcome && other.second.options.serial == job.options.serial &&
             other.second.joined < job.joined;
    });
    return has_parent || is_behind ? State::blocked : State::queued;
  }

  [[nodiscard]] std::optional<JobId> next_of(const std::string& pool, WallTime now) const {
    std::optional<JobId> best;
    for (const auto& [id, job] : jobs) {
      if (job.pool == pool && state_of(id, now) == State::queued &&
          (!best || job.priority > jobs.at(*best).priority))
        best = id;
    }
    return best;
  }

  [[nodiscard]] std::optional<JobId> failed_parent(const JobOptions& options) const {
    const auto found =
        std::ranges::find_if(options.after, [&](JobId id) { return jobs.at(id).outcome > State::succeeded; });
    return found == options.after.end() ? std::nullopt : std::optional(*found);
  }

  [[nodiscard]] std::optional<JobId> holder_of(const std::string& key) const {
    const auto found = std::ranges::find_if(
        jobs, [&](const auto& job) { return !job.second.outcome && job.second.options.key == key; });
    return key.empty() || found == jobs.end() ? std::nullopt : std::optional(found->first);
  }

  /// For a new job, or one that is retried.
  void admit(JobId id, const std::string& pool, const JobOptions& options, bool in_batch) {
    jobs[id] = {.pool = pool,
                .options = options,
                .in_batch = in_batch,
                .priority = options.policy.priority.value_or(0),
                .due = options.due,
                .joined = ++joins_};
    if (failed_parent(options)) {
      end(id, State::failed);
    } else if (in_batch && batch_halted) {
      end(id, State::cancelled);
    }
  }

  void finish(JobId id, Verdict verdict, WallTime now) {
    Entry& job = jobs.at(id);
    job.running = false;
    if (job.cancelling || verdict == Verdict::succeeded) {
      end(id, job.cancelling ? State::cancelled : State::succeeded);
    } else if (verdict == Verdict::failed && job.failures++ < job.options.policy.retries) {
      job.due = now + backoff;
    } else if (verdict != Verdict::interrupted || job.options.policy.on_interrupt == OnInterrupt::fail) {
      end(id, State::failed);
    }
  }

  bool cancel(JobId id) {
    Entry& job = jobs.at(id);
    if (job.outcome || job.cancelling) return false;
    job.cancelling = true;
    if (!job.running) end(id, State::cancelled);
    return true;
  }

 private:
  void end(JobId id, State state) {
    jobs.at(id).outcome = state;
    bool batch_has_new_failure = jobs.at(id).in_batch && state == State::failed;
    for (auto& [other, job] : jobs) {  // Parents have lower ids, so one pass is enough.
      if (job.outcome || job.running || !failed_parent(job.options)) continue;
      job.outcome = State::failed;
      batch_has_new_failure |= job.in_batch;
    }
    const auto failures = std::ranges::count_if(
        jobs, [](const auto& job) { return job.second.in_batch && job.second.outcome == State::failed; });
    if (batch_halted || !batch_has_new_failure || failures < max_failures) return;
    batch_halted = true;
    for (auto& [other, job] : jobs) {
      if (job.in_batch && !job.outcome && !job.running) end(other, State::cancelled);
    }
  }

  int joins_ = 0;
};

}  // namespace poold
