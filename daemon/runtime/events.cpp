#include "daemon/runtime/events.hpp"

namespace poold {

Events::Subscriber::Subscriber(Events& events) : events_(events) {
  events_.subscribers_.push_back(this);
  events_.follow_scheduler();
}

Events::Subscriber::~Subscriber() {
  std::erase(events_.subscribers_, this);
  events_.follow_scheduler();
}

void Events::of_pools() {
  for (const auto& [name, pool] : scheduler_.catalog().pools()) {
    PoolFacts facts;
    if (pool.exists)
      facts = {pool.paused ? "paused" : "active", pool.rules.min_workers, pool.rules.max_workers};
    if (std::exchange(pools_[&pool], facts) != facts)
      publish({.kind = Event::Kind::pool, .state = facts.state, .pool = &pool});
  }
}

void Events::publish(const Event& event) const {
  for (Subscriber* subscriber : subscribers_) subscriber->hear(event);
}

void Events::follow_scheduler() {
  if (subscribers_.empty()) return scheduler_.observe(nullptr);
  scheduler_.observe([this](JobId id, const Job& job, State before) {
    // The end of an attempt or of a job is told by the recorder, which knows the reason.
    if (before != State::running && before != job.state && !is_final(job.state))
      of_job(id, *job.spec->group, job.state, job.attempts);
  });
}

}  // namespace poold
