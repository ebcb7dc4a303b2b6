#include "daemon/runtime/listing.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

/// `ids` are in the order of the page, and are more than `limit` if there are more.
void read_page(Engine& engine, std::vector<JobId> ids, std::size_t limit, const Then<JobPage>& then) {
  const std::optional<JobId> next = ids.size() > limit ? std::optional(ids[limit - 1]) : std::nullopt;
  ids.resize(std::min(ids.size(), limit));
  read_jobs(engine, std::move(ids), [then, next](Result<JobPage> page) {
    if (page.error() == nullptr && !page.value().next) page.value().next = next;
    then(std::move(page));
  });
}

void list_home(Engine& engine, const JobFilter& filter, JobId from, bool downward, std::size_t limit,
               const Then<JobPage>& then) {
  if (SharedPool* pool = engine.shared.of(from)) {
    const auto matches = [&](const Group& group, State state) {
      return filter.matches(state) && filter.matches(group);
    };
    return read_page(engine, pool->select(from, downward, limit + 1, matches), limit, then);
  }
  // The unfinished first: one that ends meanwhile is then found twice rather than not at all.
  find_finished(engine, filter.finished(engine.catalog()), from, downward, limit + 1,
                [&engine, downward, limit, then, ids = filter.unfinished(engine, from, downward, limit + 1)](
                    Result<std::vector<JobId>> finished) mutable {
                  if (const Error* failure = finished.error()) return then(*failure);
                  ids.insert(ids.end(), finished.value().begin(), finished.value().end());
                  sort_ids(ids, downward);
                  read_page(engine, std::move(ids), limit, then);
                });
}

/// Reads a page from each home, and then makes one of them.
struct Lister : std::enable_shared_from_this<Lister> {
  Lister(Engine& runtime, JobFilter wanted, Paging asked, Then<Listing> answer)
      : engine(runtime), filter(std::move(wanted)), paging(std::move(asked)), then(std::move(answer)) {
    add_home(Home::local);
    for (const auto& [home, pool] : engine.shared.all()) {
      if (filter.pool != nullptr ? engine.shared.of(*filter.pool) == pool.get()
                                 : pool->health().is_reachable())
        add_home(home);
    }
  }

  void add_home(Home home) {
    if (paging.newest) {
      const auto given = std::ranges::find(paging.before, home, home_of);
      starts.push_back(given != paging.before.end() ? *given - 1 : id_in(home, numbers_per_home - 1));
    } else if (home >= home_of(paging.after)) {
      starts.push_back(std::max(paging.after + 1, id_in(home, 1)));
    }
  }

  void step() {
    const bool is_full = !paging.newest && !pages.empty() && pages.back().next;
    if (is_full || pages.size() == starts.size()) return then(paging.newest ? merge() : join());
    list_home(engine, filter, starts[pages.size()], paging.newest, paging.limit,
              [self = shared_from_this()](Result<JobPage> page) {
                if (const Error* failure = page.error()) return self->then(*failure);
                self->pages.push_back(std::move(page.value()));
                self->step();
              });
  }

  Listing join() {
    Listing listing;
    for (JobPage& page : pages) {
      std::ranges::move(page.jobs, std::back_inserter(listing.jobs));
      listing.after = page.next;
    }
    if (listing.jobs.size() > paging.limit) {
      listing.jobs.resize(paging.limit);
      listing.after = listing.jobs.back().id;
    }
    return listing;
  }

  /// Ids say nothing of time between homes, so the pages are merged by the time of submission.
  Listing merge() {
    Listing listing;
    std::vector<std::size_t> taken(pages.size());
    const auto next_time = [&](std::size_t home) {
      return taken[home] < pages[home].jobs.size() ? pages[home].jobs[taken[home]].submitted_at
                                                   : WallTime::min();
    };
    const auto homes = std::views::iota(std::size_t{0}, pages.size());
    while (listing.jobs.size() < paging.limit) {
      const std::size_t home = *std::ranges::max_element(homes, {}, next_time);
      if (taken[home] == pages[home].jobs.size()) break;
      starts[home] = listing.jobs.emplace_back(std::move(pages[home].jobs[taken[home]++])).id - 1;
      if (taken[home] == pages[home].jobs.size() && pages[home].next) break;
    }
    std::ranges::reverse(listing.jobs);
    if (std::ranges::none_of(homes, [&](std::size_t home) {
          return pages[home].next || taken[home] < pages[home].jobs.size();
        }))
      return listing;
    for (const JobId start : starts) {
      if (number_of(start) < numbers_per_home - 1) listing.before.push_back(start + 1);
    }
    return listing;
  }

  Engine& engine;
  JobFilter filter;
  Paging paging;
  Then<Listing> then;
  /// One for each home.
  std::vector<JobId> starts;
  std::vector<JobPage> pages;
};

}  // namespace

void list_jobs(Engine& engine, const JobFilter& filter, const Paging& paging, const Then<Listing>& then) {
  std::make_shared<Lister>(engine, filter, paging, then)->step();
}

}  // namespace poold
