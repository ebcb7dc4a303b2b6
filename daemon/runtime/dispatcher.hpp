#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "daemon/core/scheduler.hpp"
#include "daemon/runtime/background.hpp"
#include "daemon/runtime/run.hpp"

namespace poold {

struct Engine;

/// Does what the core says: makes and retires workers, and sees each attempt from its start to its record.
class Dispatcher : Pinned {
 public:
  /// How long the loop's thread works on one thing before it lets the others in.
  static constexpr Duration time_slice = std::chrono::milliseconds{1};

  using RunnerFactory = std::function<std::unique_ptr<Runner>(Worker&)>;

  explicit Dispatcher(Engine& engine);
  void set_factory(RunnerFactory factory) { factory_ = std::move(factory); }

  /// Call after telling the core anything.
  void wake() {
    if (!pumping_) pump_soon_.request();
  }
  void pump();

  /// The core's question before each start.
  Readiness readiness_of(JobId id, const Job& job);

  /// Lets the pools that `readiness_of` held up try again.
  void resume_stalled();

  Run* find(JobId id);
  /// For a run whose start has been stored.
  void start_stored(Run& run);
  void stop(Run& run, StopCause cause);
  void interrupt_all(std::optional<Duration> longest_grace);
  /// Puts back the jobs whose start waits for a commit.
  void take_back_unstarted();
  /// Records as ended the runs whose handlers would not stop. The daemon must exit next.
  void abandon_all();
  /// The longest `kill_grace` of any run.
  [[nodiscard]] Duration longest_grace() const;

  // For runners.

  void ready(Worker& worker);
  void spent(Worker& worker);
  /// `is_lost` unless it was sound when it was retired. `problem` says why it could not start. The runner is
  /// destroyed in a later turn.
  void gone(Worker& worker, bool is_lost = false, const std::string& problem = {});
  void write(Run& run, Stream stream, std::string_view bytes);
  static void set_progress(Run& run, std::optional<double> fraction, std::string_view message);
  void finish(Run& run);
  /// The time as of the last start or finish.
  [[nodiscard]] MonoTime recent_time() const { return now_.mono; }

  /// Why a pool's workers do not start, or empty.
  [[nodiscard]] std::string problem_of(const Pool& pool) const;

 private:
  void await_relief(WaitingList& list, bool& is_awaited);
  void perform(const Action& action);
  void prepare(const Action& action);
  void start(Run& run);
  void conclude(Run& run);
  void record(Run& run);
  void recycle(Run& run);
  void tick();

  Engine& engine_;
  RunnerFactory factory_;
  std::deque<Run> runs_;
  std::vector<Run*> free_runs_;
  /// Runs that end within their start never enter it.
  std::unordered_map<JobId, Run*> by_id_;
  std::vector<std::unique_ptr<Worker::Body>> departed_;
  std::unordered_map<const Pool*, std::string> problems_;
  std::set<std::pair<Pool*, Batch*>> stalled_;
  bool awaits_reader_ = false;
  bool awaits_descriptors_ = false;
  Now now_;
  bool pumping_ = false;
  Soon pump_soon_;
  Timer wake_timer_;
  WallTimer due_timer_;
  Background syncer_{"poold-sync"};
};

}  // namespace poold
