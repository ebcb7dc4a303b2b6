#include "daemon/runtime/watchers.hpp"

namespace poold {
namespace {

template <class Map, class Key>
void erase_pair(Map& map, const Key& key, const Watcher* watcher) {
  for (auto [entry, end] = map.equal_range(key); entry != end; ++entry) {
    if (entry->second != watcher) continue;
    map.erase(entry);
    return;
  }
}

}  // namespace

Watcher::Watcher(Watchers& registry) : registry_(registry) {
  registry_.all_.insert(this);
}

Watcher::~Watcher() {
  for (const JobId id : jobs_) erase_pair(registry_.by_job_, id, this);
  if (batch_ != nullptr) erase_pair(registry_.by_batch_, batch_, this);
  registry_.by_turn_.erase(this);
  registry_.all_.erase(this);
}

void Watcher::watch(JobId id) {
  jobs_.push_back(id);
  registry_.by_job_.emplace(id, this);
}

void Watcher::watch(const Batch& batch) {
  batch_ = &batch;
  registry_.by_batch_.emplace(&batch, this);
}

void Watcher::watch_turns() {
  registry_.by_turn_.insert(this);
}

void Watchers::turn() const {
  for (Watcher* watcher : by_turn_) watcher->on_turn();
}

std::vector<const Batch*> Watchers::fed_batches() const {
  std::vector<const Batch*> batches;
  for (const auto& [batch, watcher] : by_batch_) {
    if (batch->open) batches.push_back(batch);
  }
  return batches;
}

void Watchers::stop(const Error& error) const {
  for (Watcher* watcher : all_) watcher->on_stop(error);
}

void Watchers::stop(const Error& error, const Pool& pool, Home home) const {
  for (Watcher* watcher : all_) {
    if (watcher->waits_on(pool) || std::ranges::count(watcher->jobs_, home, home_of) > 0)
      watcher->on_stop(error);
  }
}

}  // namespace poold
