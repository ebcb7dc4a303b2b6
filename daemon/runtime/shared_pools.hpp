#pragma once

#include "daemon/runtime/shared_pool.hpp"

namespace poold {

struct Engine;

/// The config's shared pools.
class SharedPools : Pinned {
 public:
  using Factory = std::function<std::unique_ptr<SharedPool>(Engine&, Pool&, Home)>;
  using Deed = std::function<void(SharedPool&, Then<std::int64_t>)>;

  explicit SharedPools(Engine& engine) : engine_(engine) {}

  void set_factory(Factory factory) { factory_ = std::move(factory); }
  /// Opens those that are new.
  void configure();

  [[nodiscard]] const std::map<Home, std::unique_ptr<SharedPool>>& all() const { return pools_; }
  [[nodiscard]] SharedPool* of(JobId id) const {
    return is_shared(id) ? pools_.at(home_of(id)).get() : nullptr;
  }
  [[nodiscard]] SharedPool* of(const Pool& pool) const;
  /// Those that have jobs of this batch.
  [[nodiscard]] std::vector<SharedPool*> of(const Batch& batch) const;

  /// Does it on each in turn, and adds the counts to `so_far`. It stops at the first failure.
  static void on_each(std::vector<SharedPool*> pools, const Deed& deed, std::int64_t so_far,
                      Then<std::int64_t> then);
  /// The same, giving each its share of `ids`, which are all shared.
  void on_jobs(const std::vector<JobId>& ids,
               void (SharedPool::*deed)(std::vector<JobId>, Then<std::int64_t>), std::int64_t so_far,
               Then<std::int64_t> then) const;

  void turn() const {
    for (const auto& [home, pool] : pools_) pool->turn();
  }
  void close(const Callback& closed) const;

 private:
  Engine& engine_;
  Factory factory_;
  std::map<Home, std::unique_ptr<SharedPool>> pools_;
};

/// What memory holds of a job that clients may see: any in a shared pool, and the daemon's own unfinished
/// ones.
std::optional<SharedPool::Glance> glance_at(Engine& engine, JobId id);
/// For a deed that has nothing to count.
Done counting_nothing(Then<std::int64_t> then);
/// Takes the shared ones off the end of ids that rise.
std::vector<JobId> take_shared(std::vector<JobId>& ids);

}  // namespace poold
