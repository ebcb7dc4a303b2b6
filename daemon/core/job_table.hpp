#pragma once

#include <array>
#include <map>

#include "daemon/core/job.hpp"

namespace poold {

/// The unfinished jobs by id. Ids are dense, so they are kept in pages: 24 bytes a job.
class JobTable {
 public:
  Job* find(JobId id) {
    Page* page = find_page(raw(id) / page_size);
    Job* job = page != nullptr ? &page->jobs[offset(id)] : nullptr;
    return job != nullptr && job->spec ? job : nullptr;
  }

  Job& insert(JobId id, Job job);
  void erase(JobId id);

  /// Calls `visit(id, job)` from `first` upward while it returns true. It must not insert or erase.
  template <class Visit>
  void scan_up(JobId first, Visit visit) {
    for (auto page = pages_.lower_bound(raw(first) / page_size); page != pages_.end(); ++page) {
      for (JobId id{page->first * page_size}; Job & job : page->second.jobs) {
        if (job.spec && id >= first && !visit(id, job)) return;
        ++id;
      }
    }
  }

  template <class Visit>
  void scan_down(JobId last, Visit visit) {
    for (auto page = pages_.upper_bound(raw(last) / page_size); page != pages_.begin();) {
      --page;
      for (std::int64_t i = page_size; i-- > 0;) {
        const JobId id{page->first * page_size + i};
        Job& job = page->second.jobs[offset(id)];
        if (job.spec && id <= last && !visit(id, job)) return;
      }
    }
  }

 private:
  static constexpr std::int64_t page_size = 64;
  struct Page {
    std::array<Job, page_size> jobs{};
    int used = 0;
  };
  struct Recent {
    std::int64_t number = -1;
    Page* page = nullptr;
  };

  static std::size_t offset(JobId id) { return static_cast<std::size_t>(raw(id)) % page_size; }
  Recent& recent(std::int64_t number) { return recent_[static_cast<std::size_t>(number) % recent_.size()]; }

  Page* find_page(std::int64_t number) {
    Recent& cached = recent(number);
    if (cached.number == number) return cached.page;
    const auto found = pages_.find(number);
    if (found == pages_.end()) return nullptr;
    cached = {number, &found->second};
    return cached.page;
  }

  std::map<std::int64_t, Page> pages_;
  std::array<Recent, 64> recent_;
};

inline Job& JobTable::insert(JobId id, Job job) {
  const std::int64_t number = raw(id) / page_size;
  Page* page = find_page(number);
  if (page == nullptr) page = &pages_.try_emplace(pages_.end(), number)->second;
  ++page->used;
  return page->jobs[offset(id)] = std::move(job);
}

inline void JobTable::erase(JobId id) {
  const std::int64_t number = raw(id) / page_size;
  Page* page = find_page(number);
  page->jobs[offset(id)] = {};
  if (--page->used > 0) return;
  recent(number) = {};
  pages_.erase(number);
}

}  // namespace poold
