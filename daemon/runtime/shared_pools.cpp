#include "daemon/runtime/shared_pools.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold {

void SharedPools::configure() {
  for (const auto& [name, settings] : engine_.settings->pools) {
    if (!settings.shared) continue;
    const Home home = make_home(name);
    if (!pools_.contains(home)) pools_.emplace(home, factory_(engine_, engine_.catalog().pool(name), home));
  }
}

SharedPool* SharedPools::of(const Pool& pool) const {
  const auto found =
      pool.rules.shared ? pools_.find(find_home(pool.name).value_or(Home::local)) : pools_.end();
  return found == pools_.end() ? nullptr : found->second.get();
}

std::vector<SharedPool*> SharedPools::of(const Batch& batch) const {
  std::vector<SharedPool*> pools;
  for (const Group* group : batch.groups) {
    SharedPool* pool = group->key.sharing == Sharing::shared ? of(*group->pool) : nullptr;
    if (pool != nullptr && std::ranges::find(pools, pool) == pools.end()) pools.push_back(pool);
  }
  return pools;
}

void SharedPools::on_each(std::vector<SharedPool*> pools, const Deed& deed, std::int64_t so_far,
                          Then<std::int64_t> then) {
  if (pools.empty()) return then(so_far);
  SharedPool& pool = *pools.back();
  pools.pop_back();
  deed(pool, [pools = std::move(pools), deed, so_far, then = std::move(then)](Result<std::int64_t> count) {
    if (count.error() != nullptr) return then(std::move(count));
    on_each(pools, deed, so_far + count.value(), then);
  });
}

void SharedPools::on_jobs(const std::vector<JobId>& ids,
                          void (SharedPool::*deed)(std::vector<JobId>, Then<std::int64_t>),
                          std::int64_t so_far, Then<std::int64_t> then) const {
  const auto shares = std::make_shared<std::map<SharedPool*, std::vector<JobId>>>();
  for (const JobId id : ids) (*shares)[of(id)].push_back(id);
  std::vector<SharedPool*> pools;
  for (const auto& share : *shares) pools.push_back(share.first);
  on_each(
      std::move(pools),
      [shares, deed](SharedPool& pool, Then<std::int64_t> counted) {
        (pool.*deed)(std::move(shares->at(&pool)), std::move(counted));
      },
      so_far, std::move(then));
}

void SharedPools::close(const Callback& closed) const {
  const auto open = std::make_shared<std::size_t>(pools_.size());
  for (const auto& [home, pool] : pools_) {
    pool->close([open, closed] {
      if (--*open == 0) closed();
    });
  }
  if (pools_.empty()) closed();
}

std::optional<SharedPool::Glance> glance_at(Engine& engine, JobId id) {
  if (SharedPool* pool = engine.shared.of(id)) return pool->find(id);
  const Job* job = engine.scheduler.jobs().find(id);
  if (job == nullptr || job->state == State::storing) return std::nullopt;
  return SharedPool::Glance{job->spec->group, job->state, job->attempts};
}

Done counting_nothing(Then<std::int64_t> then) {
  return [then = std::move(then)](const Error* failure) {
    then(failure != nullptr ? Result<std::int64_t>(*failure) : Result<std::int64_t>(0));
  };
}

std::vector<JobId> take_shared(std::vector<JobId>& ids) {
  const auto first = std::ranges::partition_point(ids, std::not_fn(is_shared));
  std::vector<JobId> shared(first, ids.end());
  ids.erase(first, ids.end());
  return shared;
}

}  // namespace poold
