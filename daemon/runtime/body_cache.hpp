#pragma once

#include <list>
#include <map>
#include <unordered_set>

#include "daemon/core/catalog.hpp"
#include "daemon/runtime/changes.hpp"
#include "daemon/runtime/loop.hpp"

namespace poold {

struct Engine;

/// The args of the jobs that will start soon. The rest of the backlog is only in the store.
class BodyCache : Pinned {
 public:
  explicit BodyCache(Engine& engine);

  /// A submission just stored. It is kept if it is near the front of its queue.
  void offer(const SubmissionRef& submission, const Pool& pool);

  /// If not, it reads the job and those behind it, and then pokes the pool.
  bool has(JobId id, const Group& group) { return find(id) != nullptr || load(id, group); }
  /// Only right after `has`.
  SubmissionRef take(JobId id);

 private:
  struct Entry {
    SubmissionRef submission;
    /// Starts still expected of it.
    std::int64_t uses = 0;
    Bytes size = 0;
    std::list<JobId>::iterator age;
  };

  Entry* find(JobId id) {
    if (last_ != nullptr && last_->submission->first <= id && id < last_->submission->end()) return last_;
    return search(id);
  }
  Entry* search(JobId id);
  bool load(JobId id, const Group& group);
  void insert(const SubmissionRef& submission, std::int64_t uses);
  void erase(JobId first);

  Engine& engine_;
  std::map<JobId, Entry> entries_;
  std::list<JobId> oldest_first_;
  Entry* last_ = nullptr;
  Bytes bytes_ = 0;
  std::unordered_set<Pool*> loading_;
  /// After a failed read, these try again a little later.
  std::vector<Pool*> unlucky_;
  Timer retry_;
};

}  // namespace poold
