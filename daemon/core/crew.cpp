#include "daemon/core/crew.hpp"

#include <algorithm>
#include <ranges>

#include "common/text.hpp"

namespace poold {

int Crew::idle() const {
  return static_cast<int>(std::ranges::count(available_, 0, &Worker::load));
}

Worker& Crew::hire(Pool& pool, int capacity, std::uint32_t generation) {
  if (free_slots_.empty()) {
    free_slots_.push(static_cast<int>(slots_.size()));
    slots_.emplace_back();
  }
  auto& worker = slots_[static_cast<std::size_t>(free_slots_.top())] = std::make_unique<Worker>();
  worker->pool = &pool;
  worker->slot = free_slots_.top();
  worker->capacity = capacity;
  worker->generation = generation;
  free_slots_.pop();
  ++phases_[raw(Phase::starting)];
  return *worker;
}

void Crew::make_ready(Worker& worker, MonoTime now) {
  if (worker.phase != Phase::starting) return;
  set_phase(worker, Phase::ready);
  worker.idle_since = now;
  available_.push_back(&worker);
}

void Crew::drain(Worker& worker) {
  if (worker.phase >= Phase::draining) return;
  withdraw(worker);
  set_phase(worker, Phase::draining);
  if (worker.load == 0) leavers_.push_back(&worker);
}

void Crew::drain_if(const std::function<bool(const Worker&)>& unwanted) {
  std::erase_if(available_, [&](const Worker* worker) { return unwanted(*worker); });
  std::deque<Worker*> wanted = std::exchange(available_, {});  // So that `drain` has nothing to search.
  for (const auto& worker : slots_) {
    if (worker && unwanted(*worker)) drain(*worker);
  }
  available_ = std::move(wanted);
}

Worker* Crew::next_leaver() {
  if (leavers_.empty()) return nullptr;
  Worker* worker = leavers_.back();
  leavers_.pop_back();
  set_phase(*worker, Phase::leaving);
  return worker;
}

void Crew::remove(Worker& worker) {
  withdraw(worker);
  if (worker.phase == Phase::draining) std::erase(leavers_, &worker);
  --phases_[raw(worker.phase)];
  free_slots_.push(worker.slot);
  slots_[static_cast<std::size_t>(worker.slot)].reset();
}

Worker* Crew::pick(std::uint32_t oldest_generation) const {
  Worker* best = nullptr;
  for (Worker* worker : available_ | std::views::reverse) {
    if (worker->generation < oldest_generation) continue;
    if (worker->load == 0) return worker;
    if (best == nullptr || worker->load < best->load) best = worker;
  }
  return best;
}

void Crew::occupy(Worker& worker) {
  if (worker.load + 1 == worker.capacity) withdraw(worker);
  ++worker.load;
  ++load_;
}

void Crew::release(Worker& worker, MonoTime now) {
  withdraw(worker);
  --worker.load;
  --load_;
  worker.idle_since = now;
  if (worker.phase == Phase::ready) {
    available_.push_back(&worker);
  } else if (worker.load == 0) {
    leavers_.push_back(&worker);
  }
}

Worker* Crew::longest_idle() const {
  const auto found = std::ranges::find(available_, 0, &Worker::load);
  return found == available_.end() ? nullptr : *found;
}

Worker* Crew::outdated(std::uint32_t generation) const {
  Worker* best = nullptr;
  for (Worker* worker : available_) {
    if (worker->generation < generation && (best == nullptr || worker->load < best->load)) best = worker;
  }
  return best;
}

bool Crew::has_older_than(std::uint32_t generation) const {
  return std::ranges::any_of(slots_,
                             [&](const auto& worker) { return worker && worker->generation < generation; });
}

void Crew::set_phase(Worker& worker, Phase phase) {
  --phases_[raw(worker.phase)];
  ++phases_[raw(phase)];
  worker.phase = phase;
}

void Crew::withdraw(const Worker& worker) {
  if (worker.phase != Phase::ready || worker.load == worker.capacity || available_.empty()) return;
  if (available_.back() == &worker) {
    available_.pop_back();
  } else if (const auto found = std::ranges::find(available_, &worker); found != available_.end()) {
    available_.erase(found);
  }
}

}  // namespace poold
