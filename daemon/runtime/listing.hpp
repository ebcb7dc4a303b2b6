#pragma once

#include "daemon/runtime/queries.hpp"

namespace poold {

/// Which jobs a page has: the first `limit` after an id, or the newest.
struct Paging {
  std::size_t limit = 0;
  JobId after{};
  bool newest = false;
  /// With `newest`: for each home, if any, the id below which to look.
  std::vector<JobId> before;
};

struct Listing {
  /// By rising id; with `newest`, in the order of submission.
  std::vector<StoredJob> jobs;
  /// The `after` or the `before` of the next page, if there may be one.
  std::optional<JobId> after;
  std::vector<JobId> before;
};

/// From the daemon's own stores and from each shared pool that can be reached.
void list_jobs(Engine& engine, const JobFilter& filter, const Paging& paging, const Then<Listing>& then);

}  // namespace poold
