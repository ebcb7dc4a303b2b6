#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/core/job.hpp"
#include "daemon/core/pool.hpp"

namespace poold {

struct Handler {
  HandlerRules rules;
  /// Warm workers from before this generation do not know it.
  std::uint32_t since = 0;
};

struct Batch {
  Uid owner{};
  std::string name;
  Tally tally;
  /// Zero means no limit.
  std::int64_t max_failures = 0;
  /// Its feeder has not said that the last job is in.
  bool open = false;
  /// Until then, a client of another daemon is known to be its feeder.
  WallTime fed_elsewhere_until;
  /// Cancelled, or past its failure limit: jobs that join it are cancelled.
  bool halted = false;
  /// False while only requests that may yet be refused name it.
  bool is_used = false;
  /// Its reader is behind, and these wait outside the queue so that other jobs can pass.
  std::vector<JobId> set_aside;
  std::vector<Group*> groups;
  /// None of its unfinished jobs has a lower id.
  JobId first_job = beyond_all_jobs;
};

/// A shared pool's job is counted in a `shared` group. While the scheduler has it for an attempt, it is also
/// in a `leased` one, which no client sees.
enum class Sharing : std::uint8_t { none, shared, leased };

struct GroupKey {
  std::string handler;
  std::string pool;
  std::string batch;
  Uid owner{};
  /// Whether its jobs are in the store on disk.
  bool durable = true;
  Sharing sharing = Sharing::none;

  auto operator<=>(const GroupKey&) const = default;
};

/// The jobs that share a handler, pool, owner and batch: the unit of counting and of retention.
struct Group {
  GroupId id{};
  GroupKey key;
  Tally tally;
  /// None once the handler has left the config.
  const Handler* handler = nullptr;
  /// The handler's, as of when it was last in the config.
  Policy defaults;
  /// Follows the handler when the config moves it, so it can differ from `key.pool`.
  Pool* pool = nullptr;
  Batch* batch = nullptr;
  Tally* owner_tally = nullptr;
  Tally* owner_pool_tally = nullptr;
  bool runnable = false;
  /// Until it has had a job, only the requests that name it keep it.
  bool is_used = false;
  int requests = 0;

  void mark_used() {
    is_used = true;
    if (batch != nullptr) batch->is_used = true;
  }

  [[nodiscard]] Tally& pool_tally() const {
    return key.sharing == Sharing::shared ? pool->shared : pool->tally;
  }

  /// Applies a change to every tally that counts this group's jobs.
  template <class Change>
  void count(Change change) {
    change(tally);
    change(pool_tally());
    change(*owner_tally);
    change(*owner_pool_tally);
    if (batch != nullptr) change(batch->tally);
  }

  [[nodiscard]] Policy policy(const JobOptions& options) const { return defaults.with(options.policy); }
};

/// The named things that jobs belong to. Their addresses are stable.
class Catalog {
 public:
  /// Made, as one that does not exist, if the name is new.
  Pool& pool(std::string_view name);
  Pool* find_pool(std::string_view name);
  ByName<Pool>& pools() { return pools_; }

  Batch& batch(Uid owner, const std::string& name);
  Batch* find_batch(Uid owner, const std::string& name);
  std::map<std::pair<Uid, std::string>, Batch>& batches() { return batches_; }

  /// `id` is given for a stored group.
  Group& group(const GroupKey& key, std::optional<GroupId> id = {});
  Group& group(GroupId id) { return groups_.at(id); }
  std::map<GroupId, Group>& groups() { return groups_; }
  void forget_if_unused(Group& group);

  Tally& tally_of(Uid owner) { return owner_tallies_[{owner, ""}]; }
  Tally& tally_of(Uid owner, const Pool& pool) { return owner_tallies_[{owner, pool.name}]; }

  void set_handlers(const ByName<HandlerRules>& handlers, std::uint32_t generation);
  /// Points each group at its handler and pool. True if that changes things for an unfinished job.
  bool route_groups();

 private:
  bool route(Group& group);

  ByName<Pool> pools_;
  ByName<Handler> handlers_;
  std::map<std::pair<Uid, std::string>, Batch> batches_;
  std::map<std::pair<Uid, std::string>, Tally> owner_tallies_;
  /// In place of an owner's, for leased jobs.
  Tally nobodys_;
  std::map<GroupId, Group> groups_;
  std::map<GroupKey, Group*> groups_by_key_;
  GroupId last_group_{};
};

}  // namespace poold
