#pragma once

#include <random>
#include <set>
#include <unordered_map>

#include "daemon/handlers/cgroups.hpp"
#include "daemon/handlers/spawn.hpp"
#include "daemon/runtime/ledger.hpp"

namespace poold {

/// Starts trees of processes and knows which process is whose. The daemon is a subreaper, so a process that
/// loses its parent becomes the daemon's child: no descendant of a job is ever out of sight.
class Nursery : Pinned {
 public:
  /// `shares_process`: a user's own code runs in the daemon, and may have children that are not ours to end.
  /// Make it before any thread, which must inherit its signal mask.
  Nursery(Loop& loop, Ledger& ledger, bool shares_process);

  Loop& loop() { return loop_; }
  /// The daemon's environment, less what was meant only for the daemon.
  [[nodiscard]] const Variables& environment() const { return environment_; }
  [[nodiscard]] int null_device() const { return null_device_.get(); }

  [[nodiscard]] std::string_view containment() const { return cgroups_.is_available() ? "cgroup" : "tree"; }

  Spawned start(SpawnRequest& request);
  /// The living processes of the tree. `root` itself is left out if `root_ended`.
  std::vector<pid_t> members(pid_t root, bool root_ended);
  /// Once the root has been reaped.
  void forget(pid_t root);

 private:
  struct Tree {
    Ledger::Entry* entry = nullptr;
    std::optional<Cgroups::Id> cgroup;
    /// Seen as members before, when their parents still vouched for them.
    std::set<pid_t> seen;
  };

  /// Children of the daemon that are not roots. It reaps those that have ended.
  std::vector<pid_t> reap_adopted();
  bool belongs(pid_t pid, pid_t root) const;
  void release(const Tree& tree);
  void await_child_signal();

  Loop& loop_;
  Ledger& ledger_;
  Spawner spawner_;
  Cgroups cgroups_;
  Variables environment_;
  Fd null_device_;
  Fd children_file_;
  std::unordered_map<pid_t, Tree> trees_;
  std::mt19937_64 random_{std::random_device{}()};
  bool shares_process_;
  /// Whether every child that the daemon adopts must have come from a job.
  bool adopts_only_ours_ = false;
  Watch child_signal_;
  Timer reap_timer_;
};

}  // namespace poold
