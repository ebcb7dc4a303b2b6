#pragma once

// The core: told what happened and what time it is, it owns every queue and count and says what to do next.
// It does no I/O and reads no clock. One thread uses it.
//
//   storing --> scheduled --> blocked --> queued --> running --> succeeded | failed | cancelled
//                   ^                        ^          |
//                   '------- backoff --------'----------'  (interrupted, with on_interrupt = requeue)
//
// A job skips each waiting state that does not apply, and can be cancelled, or failed by a dependency, in
// any.

#include <deque>
#include <functional>
#include <list>
#include <random>
#include <set>
#include <unordered_map>

#include "daemon/core/catalog.hpp"
#include "daemon/core/id_table.hpp"
#include "daemon/core/keys.hpp"

namespace poold {

/// How an attempt went. `unstarted` takes it back: its handler is known never to have seen it.
enum class Verdict : std::uint8_t { succeeded, failed, failed_for_good, interrupted, cancelled, unstarted };

/// Whether the runtime can start a job now.
enum class Readiness : std::uint8_t { ready, pool_must_wait, batch_must_wait };

/// Why a job that is `blocked` does not join the queue.
struct Obstacle {
  enum class Kind : std::uint8_t { dependency, serial, no_handler, no_pool, suspect };
  Kind kind{};
  JobId other{};
};

struct Action {
  enum class Kind : std::uint8_t { start, hire, retire };
  Kind kind{};
  Worker* worker = nullptr;
  JobId id{};
  const Job* job = nullptr;
  /// How long the job was queued.
  Duration waited{};
};

/// Which starts are allowed.
enum class Mode : std::uint8_t { normal, ignore_pauses, no_starts };

class Scheduler {
 public:
  /// A job that the daemon died under this many times in a row runs with no other such job beside it, so
  /// that the guilty one is told from its neighbours. At `fatal_crashes` it fails.
  static constexpr int suspect_crashes = 3;
  static constexpr int fatal_crashes = 5;
  /// How long a job waits for a new worker when fewer than `scale_threshold` wait.
  static constexpr Duration patience = std::chrono::milliseconds{100};

  /// Asked before each start. A pool that must wait does so until `poke`, and a batch until `take_back`.
  using ReadinessOf = std::function<Readiness(JobId, const Job&)>;

  Scheduler(std::uint32_t seed, ReadinessOf readiness_of)
      : random_(seed), readiness_of_(std::move(readiness_of)) {}

  /// Told of each change of a job's state, with the state before.
  using Observer = std::function<void(JobId, const Job&, State)>;
  void observe(Observer observer) { observer_ = std::move(observer); }

  Catalog& catalog() { return catalog_; }
  Keys& keys() { return keys_; }
  IdTable<Job>& jobs() { return jobs_; }

  // Set-up (scheduler_pools.cpp).

  /// Pools that are not named cease to exist. Warm workers are replaced, one by one.
  void configure(const ByName<PoolRules>& pools, const ByName<HandlerRules>& handlers, int max_running,
                 Now now);
  void set_rules(Pool& pool, const PoolRules& rules, Now now);
  void set_elastic_limit(Pool& pool, std::optional<int> limit);
  void set_paused(Pool& pool, bool paused);
  /// For as long as any hold is on, the pool starts nothing.
  void change_holds(Pool& pool, int change);
  void set_mode(Mode mode);
  /// Holds back durable pools while their outcomes cannot be stored.
  void set_store_failing(bool failing);
  /// Retires every worker, as soon as it has no job.
  void dismiss_all();

  // Jobs (scheduler_jobs.cpp).

  /// Counts a job and holds its key and its places in line. `failed_parent` is one in its `after` that has
  /// ended badly; those that are not unfinished have otherwise succeeded.
  void reserve(JobId id, const SpecRef& spec, std::uint32_t bytes, std::optional<JobId> failed_parent = {});
  /// After `reserve`, for a job with a past.
  void restore_marks(JobId id, const Marks& marks);
  /// Its commit succeeded.
  void admit(JobId id, Now now);
  /// Its commit failed, or it goes back to its shared pool: it is as if it had never come. It must not be
  /// running.
  void withdraw(JobId id, Now now);
  /// Instead of `admit`, for a job that was running when the last daemon died. Returns its state.
  State admit_after_crash(JobId id, OnInterrupt on_interrupt, Now now);

  /// Frees the worker's place, and returns the job's new state.
  State finish(JobId id, Worker& worker, Verdict verdict, Reason reason, Now now);
  /// Ends a waiting job. A running one is only marked: the runtime stops it, and it then ends as cancelled.
  /// False if there was nothing to do.
  bool cancel(JobId id, Now now);
  /// False unless the job is waiting.
  bool set_priority(JobId id, Priority priority, Now now);

  /// The jobs that have ended since this was last cleared, causes before their effects.
  std::vector<Ended>& ended() { return ended_; }

  [[nodiscard]] Marks marks_of(JobId id, const Job& job) const;
  /// For a job that follows others: all their outcomes came before this.
  [[nodiscard]] MonoTime queued_at(JobId id) const { return notes_.at(id).queued_at; }
  [[nodiscard]] Priority priority_of(JobId id, const Job& job) const;
  [[nodiscard]] std::optional<WallTime> due_of(JobId id, const Job& job) const;
  [[nodiscard]] std::optional<Obstacle> obstacle_of(JobId id, const Job& job) const;

  // Workers and time (scheduler_pools.cpp).

  /// The next thing to do. The scheduler counts it as done.
  std::optional<Action> next(Now now);
  void poke(Pool& pool);
  void take_back(Batch& batch, Now now);
  void worker_ready(Worker& worker, Now now);
  /// It takes no more jobs.
  void worker_spent(Worker& worker);
  /// Its jobs have been finished. `failed` charges the pool with a failed start.
  void worker_gone(Worker& worker, bool failed, Now now);

  /// `next` has nothing new before the earlier of these, unless something else happens.
  [[nodiscard]] std::optional<MonoTime> next_wake() const { return next_wake_; }
  [[nodiscard]] std::optional<WallTime> next_due() const;

  /// How many more jobs could start about now, beyond those that are queued.
  [[nodiscard]] std::int64_t room_in(const Pool& pool, MonoTime now) const;
  [[nodiscard]] bool takes_new_jobs(const Pool& pool) const {
    return mode_ == Mode::normal && may_start(pool);
  }
  /// Since when the oldest of the jobs that are next at their priority has been queued.
  std::optional<MonoTime> oldest_queued(Pool& pool);
  [[nodiscard]] int running() const { return running_; }
  [[nodiscard]] int workers() const { return workers_; }
  [[nodiscard]] bool at_max_running() const { return max_running_ > 0 && running_ >= max_running_; }
  /// Whether all that is left is delayed by its submitter or cannot start.
  [[nodiscard]] bool has_run_dry();

 private:
  using SerialLine = std::list<JobId>;
  struct Notes {
    Marks marks;
    std::set<JobId> parents;
    std::optional<JobId> failed_parent;
    std::optional<SerialLine::iterator> serial_place;
    MonoTime queued_at;
  };
  using Due = std::pair<WallTime, JobId>;

  Notes& notes(JobId id, Job& job);
  [[nodiscard]] const Notes* find_notes(JobId id, const Job& job) const;
  void set_state(JobId id, Job& job, State state);
  void place(JobId id, Job& job, Now now);
  void reconsider(JobId id, Now now);
  void leave_backoff(JobId id, Job& job);
  void leave_lines(JobId id, Job& job, Now now);
  void release_suspects(JobId id, Now now);
  void end(JobId id, Job& job, State state, Reason reason, Now now);
  void end_alone(JobId id, Job& job, State state, Reason reason, Now now);
  void spread(const Ended& cause, Now now);
  void spread_from(std::size_t first, Now now);
  void halt(Batch& batch, Now now);
  Duration backoff(const Policy& policy, int failures);

  void apply_rules(Pool& pool, const PoolRules& rules);
  void reroute(Now now);
  void poke_all();
  void pass_time(Now now);
  void wake_at(Pool& pool, MonoTime time);
  [[nodiscard]] bool may_start(const Pool& pool) const;
  std::optional<Action> decide(Pool& pool, Now now);
  Job* find_queued(const Pool& pool, const ReadyQueue::Entry& entry);
  std::pair<JobId, Job*> head_of(Pool& pool);
  std::optional<Action> try_start(Pool& pool, Now now);
  bool wants_worker(Pool& pool, MonoTime now);
  void shed_workers(Pool& pool, MonoTime now);

  Catalog catalog_;
  IdTable<Job> jobs_;
  Keys keys_;
  std::unordered_map<JobId, Notes> notes_;
  std::unordered_map<JobId, std::vector<JobId>> dependents_;
  std::unordered_map<std::string, SerialLine> serial_lines_;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> due_;
  std::int64_t scheduled_ = 0;
  std::int64_t backing_off_ = 0;
  /// Those that wait for the one on trial.
  std::set<JobId> suspects_;
  std::optional<JobId> suspect_on_trial_;
  std::vector<Ended> ended_;
  std::minstd_rand random_;

  ReadinessOf readiness_of_;
  Observer observer_;
  std::deque<Pool*> attention_;
  /// Pools that only `max_running` holds back.
  std::vector<Pool*> crowded_out_;
  std::optional<MonoTime> next_wake_;
  std::uint32_t generation_ = 0;
  int max_running_ = 0;
  std::int64_t turns_ = 0;
  int running_ = 0;
  int workers_ = 0;
  Mode mode_ = Mode::normal;
  bool store_failing_ = false;
};

}  // namespace poold
