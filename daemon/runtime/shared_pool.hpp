#pragma once

#include "daemon/core/cron.hpp"
#include "daemon/runtime/intake.hpp"
#include "daemon/runtime/queries.hpp"
#include "daemon/runtime/run.hpp"

namespace poold {

/// A pool whose jobs are kept on a server that other daemons use too. It counts them in the catalog and
/// tells their watchers. A job enters this daemon's scheduler only for an attempt that runs here.
class SharedPool : Pinned {
 public:
  /// How long a request waits for the server.
  static constexpr Duration deadline = std::chrono::seconds{10};

  struct Glance {
    Group* group = nullptr;
    State state = State::queued;
    std::uint32_t attempts = 0;
  };

  /// One time of a schedule. Of all daemons' jobs for it, one is accepted.
  struct ScheduleRun {
    std::string name;
    WallTime due;
    WallTime fired_at;
    JobId job{};

    /// False if it is so far ahead that a wrong clock must have fired it.
    [[nodiscard]] bool stands_at(WallTime now) const { return fired_at <= now + Cron::largest_step_back; }
  };

  struct Pause {
    bool paused = false;
    std::optional<WallTime> until;

    [[nodiscard]] bool holds() const { return paused && (!until || *until > wall_now()); }
  };

  struct Health {
    /// Why the server cannot be used, or empty.
    std::string problem;
    /// What it holds that this daemon leaves to others, or empty.
    std::string notice;
    /// Whether it has read all that the server held, at some time.
    bool is_loaded = false;
    /// Messages that could not be read.
    std::int64_t set_aside = 0;

    [[nodiscard]] bool is_reachable() const { return problem.empty(); }
  };

  SharedPool() = default;
  virtual ~SharedPool() = default;

  // As last heard.
  virtual std::optional<Glance> find(JobId id) = 0;
  /// The first `limit` jobs that match, from `from` on.
  virtual std::vector<JobId> select(JobId from, bool downward, std::size_t limit,
                                    const std::function<bool(const Group&, State)>& matches) = 0;
  virtual std::optional<Duration> longest_wait() = 0;
  [[nodiscard]] virtual const ScheduleRun* last_run(const std::string& schedule) const = 0;
  [[nodiscard]] virtual Pause pause_state() const = 0;
  [[nodiscard]] virtual Health health() const = 0;

  // Through the server. Each fails with `store_failed`, or with `timeout` if it may yet take effect.
  /// Calls back once all that the server held at the time of this call has been heard.
  virtual void catch_up(Duration patience, Done done) = 0;
  /// Ends the page early if the jobs are large.
  virtual void read(std::vector<JobId> ids, Then<JobPage> then) = 0;
  /// False if so much is on its way that no more should be submitted. It then calls `retry`.
  virtual bool has_room(const Callback& retry) = 0;
  /// All or none.
  virtual void submit(const Order& order, const ScheduleRun* run,
                      Then<std::vector<Intake::Receipt>> then) = 0;
  virtual void cancel(std::vector<JobId> ids, Then<std::int64_t> then) = 0;
  virtual void retry(std::vector<JobId> ids, Then<std::int64_t> then) = 0;
  virtual void prune(const Selection& selection, WallTime finished_before, Then<std::int64_t> then) = 0;
  virtual void set_pause(Pause pause, Done done) = 0;
  virtual void close_batch(const Batch& batch, Done done) = 0;
  /// Has its feeder's daemon cancel the jobs that still join it.
  virtual void halt_batch(const Batch& batch) = 0;

  // For the dispatcher, about the jobs that run here.
  virtual SubmissionRef body_of(JobId id) = 0;
  /// Has the run started once it is this daemon's, or stopped if it is another's.
  virtual void claim(const Run& run) = 0;
  /// The core has just been told of its end, and gave its job `state`.
  virtual void conclude(Run& run, State state) = 0;
  /// After each turn: takes jobs for the workers that are free.
  virtual void turn() = 0;
  /// Once nothing runs. Calls back when the last outcomes are stored, or cannot be.
  virtual void close(Callback closed) = 0;
};

}  // namespace poold
