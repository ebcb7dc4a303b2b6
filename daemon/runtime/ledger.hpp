#pragma once

#include <sys/types.h>

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "common/fd.hpp"
#include "daemon/core/types.hpp"
#include "daemon/runtime/loop.hpp"

namespace poold {

/// What is running now, in a mapped file. Writing to it costs no system call and outlasts the daemon's
/// death, so the next daemon knows which attempts were cut off and which processes to end. It need not
/// outlast a power cut, which ends those processes itself.
class Ledger : Pinned {
 public:
  /// An attempt, a tree of processes, a range of refused jobs (which has no attempt), or free.
  struct Entry {
    JobId job{};
    std::uint32_t attempt = 0;
    pid_t pid = 0;
    /// For an attempt, wall time. For a process, clock ticks since boot. For refused jobs, the id after the
    /// last.
    std::int64_t started = 0;
    std::uint64_t tree = 0;

    [[nodiscard]] bool refuses(JobId id) const {
      return attempt == 0 && tree == 0 && id >= job && raw(id) < started;
    }
  };

  explicit Ledger(const std::string& path);
  ~Ledger();

  /// What the last daemon left. The processes are left out if the machine has been restarted since.
  [[nodiscard]] const std::vector<Entry*>& leftovers() const { return leftovers_; }
  /// Once the store has been told of them.
  void clear_leftovers();

  Entry& take() {
    if (free_.empty()) grow();
    Entry* entry = free_.back();
    free_.pop_back();
    return *entry;
  }

  void give_back(Entry& entry) {
    entry = {};
    free_.push_back(&entry);
  }

 private:
  std::span<Entry> map_block();
  void grow();

  Fd file_;
  std::vector<std::span<Entry>> blocks_;
  /// Used when the disk has no room for another block.
  std::deque<Entry> unrecorded_;
  std::vector<Entry*> free_;
  std::vector<Entry*> leftovers_;
};

}  // namespace poold
