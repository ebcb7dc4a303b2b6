#pragma once

#include "daemon/core/scheduler.hpp"
#include "daemon/runtime/loop.hpp"

namespace poold {

/// A change that subscribers are told of.
struct Event {
  enum class Kind : std::uint8_t { job, worker, pool };

  Kind kind = Kind::job;
  std::string_view state;
  const Pool* pool = nullptr;
  /// Of a job. `reason` is that of an attempt that has just failed.
  const Group* group = nullptr;
  JobId id{};
  std::uint32_t attempts = 0;
  Reason reason = Reason::none;
  /// Of a worker.
  int slot = 0;
};
inline constexpr auto event_kind_names = std::to_array<std::string_view>({"job", "worker", "pool"});

/// Passes changes to subscribers. With none, each call is one test.
class Events : Pinned {
 public:
  /// It hears of a change before that is committed, and must wait for the journal before it tells anyone.
  class Subscriber : Pinned {
   public:
    explicit Subscriber(Events& events);
    virtual ~Subscriber();
    virtual void hear(const Event& event) = 0;
    /// An unknown number of that pool's events will never come.
    virtual void miss(const Pool& pool) = 0;

   private:
    Events& events_;
  };

  explicit Events(Scheduler& scheduler) : scheduler_(scheduler) {}

  void of_job(JobId id, const Group& group, State state, std::uint32_t attempts,
              Reason reason = Reason::none) const {
    if (!subscribers_.empty() && group.key.sharing != Sharing::leased)
      publish({Event::Kind::job, name_of(state), group.pool, &group, id, attempts, reason});
  }
  void of_worker(const Worker& worker, std::string_view state) const {
    publish({.kind = Event::Kind::worker, .state = state, .pool = worker.pool, .slot = worker.slot});
  }
  void of_shared_pause(const Pool& pool, bool paused) const {
    publish({.kind = Event::Kind::pool, .state = paused || pool.paused ? "paused" : "active", .pool = &pool});
  }
  void of_gap(const Pool& pool) const {
    for (Subscriber* subscriber : subscribers_) subscriber->miss(pool);
  }
  /// Tells of the pools whose pause or size is not as it last was.
  void of_pools();

 private:
  struct PoolFacts {
    std::string_view state = "removed";
    int min_workers = 0;
    int max_workers = 0;
    bool operator==(const PoolFacts&) const = default;
  };

  void publish(const Event& event) const;
  void follow_scheduler();

  Scheduler& scheduler_;
  std::vector<Subscriber*> subscribers_;
  std::unordered_map<const Pool*, PoolFacts> pools_;
};

}  // namespace poold
