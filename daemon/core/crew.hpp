#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <queue>
#include <vector>

#include "common/time.hpp"

namespace poold {

struct Pool;

/// starting -> ready -> draining -> leaving. A worker may vanish in any phase.
enum class Phase : std::uint8_t { starting, ready, draining, leaving };

struct Worker {
  /// Whatever the runtime runs this worker with.
  struct Body {
    Body() = default;
    Body(const Body&) = delete;
    Body& operator=(const Body&) = delete;
    virtual ~Body() = default;
  };

  Pool* pool = nullptr;
  /// Unique among the pool's workers, and below its limit.
  int slot = 0;
  int capacity = 1;
  int load = 0;
  /// The config that it was started under.
  std::uint32_t generation = 0;
  Phase phase = Phase::starting;
  MonoTime idle_since;
  std::unique_ptr<Body> body;
};

/// The workers of one pool. A worker is counted from before it is started until after it has gone.
class Crew {
 public:
  [[nodiscard]] int size() const { return static_cast<int>(slots_.size() - free_slots_.size()); }
  [[nodiscard]] int count(Phase phase) const { return phases_[static_cast<std::size_t>(phase)]; }
  [[nodiscard]] int staying() const { return count(Phase::starting) + count(Phase::ready); }
  [[nodiscard]] int load() const { return load_; }
  [[nodiscard]] int idle() const;

  Worker& hire(Pool& pool, int capacity, std::uint32_t generation);
  void make_ready(Worker& worker, MonoTime now);
  /// It takes no more jobs, and is offered by `next_leaver` once it has none.
  void drain(Worker& worker);
  void drain_if(const std::function<bool(const Worker&)>& unwanted);
  Worker* next_leaver();
  void remove(Worker& worker);

  /// The least loaded worker with room; of the idle ones, the most recently used, so that the rest age out.
  [[nodiscard]] Worker* pick(std::uint32_t oldest_generation) const;
  void occupy(Worker& worker);
  void release(Worker& worker, MonoTime now);

  [[nodiscard]] Worker* longest_idle() const;
  /// A worker with room that was started before `generation`, idle if there is one.
  [[nodiscard]] Worker* outdated(std::uint32_t generation) const;
  [[nodiscard]] bool has_older_than(std::uint32_t generation) const;

 private:
  void set_phase(Worker& worker, Phase phase);
  void withdraw(const Worker& worker);

  std::vector<std::unique_ptr<Worker>> slots_;
  std::priority_queue<int, std::vector<int>, std::greater<>> free_slots_;
  /// Ready workers with room, the most recently released last.
  std::deque<Worker*> available_;
  std::vector<Worker*> leavers_;
  std::array<int, 4> phases_{};
  int load_ = 0;
};

}  // namespace poold
