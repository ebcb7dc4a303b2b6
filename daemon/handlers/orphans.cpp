#include "daemon/handlers/orphans.hpp"

#include <algorithm>
#include <csignal>
#include <map>
#include <set>
#include <thread>

#include "daemon/handlers/procfs.hpp"
#include "daemon/runtime/log.hpp"

namespace poold {
namespace {

using namespace std::chrono_literals;

/// A process is proved to be a job's by its mark, by being the very process that was started, or by being in
/// the session or a child of one that is. A process id alone proves nothing, since it may have been reused.
class Hunt {
 public:
  explicit Hunt(const Ledger& ledger) {
    for (const Ledger::Entry* entry : ledger.leftovers()) {
      if (entry->tree == 0) continue;
      trees_.insert(entry->tree);
      known_.emplace(entry->pid, entry->started);
    }
  }

  [[nodiscard]] bool is_needed() const { return !trees_.empty(); }

  std::set<pid_t> find() {
    std::vector<procfs::Status> others;
    for (const pid_t pid : procfs::all_processes()) {
      const auto status = procfs::status_of(pid);
      if (status && pid != ::getpid()) others.push_back(*status);
    }
    std::set<pid_t> found;
    std::set<pid_t> sessions;
    const auto take_if = [&](auto belongs) {
      return std::erase_if(others, [&](const procfs::Status& process) {
        if (!belongs(process)) return false;
        if (!process.is_dead) found.insert(process.pid);
        sessions.insert(process.session);
        known_[process.pid] = process.started;
        return true;
      });
    };
    take_if([&](const procfs::Status& process) {
      return is_known(process) || trees_.contains(procfs::tree_of(process.pid).value_or(0));
    });
    while (take_if([&](const procfs::Status& process) {
             return found.contains(process.parent) || sessions.contains(process.session);
           }) > 0) {
    }
    return found;
  }

 private:
  [[nodiscard]] bool is_known(const procfs::Status& process) const {
    constexpr std::int64_t ticks_to_start = 50;  // The time was noted just before the process was made.
    const auto entry = known_.find(process.pid);
    return entry != known_.end() && process.started >= entry->second &&
           process.started <= entry->second + ticks_to_start;
  }

  std::set<std::uint64_t> trees_;
  std::map<pid_t, std::int64_t> known_;
};

}  // namespace

void end_orphans(const Ledger& ledger) {
  Hunt hunt(ledger);
  if (!hunt.is_needed()) return;
  const MonoTime give_up = mono_now() + 30s;
  for (Duration pause = 1ms;; pause = std::min<Duration>(pause * 2, 100ms)) {
    const std::set<pid_t> orphans = hunt.find();
    if (std::ranges::count_if(orphans, [](pid_t pid) { return ::kill(pid, SIGKILL) == 0; }) == 0) return;
    if (mono_now() > give_up) {
      log::error("process ", *orphans.begin(), ", left by the last daemon, will not die; going on beside it");
      return;
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace poold
