#include "daemon/runtime/queries.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

/// Asks the disk's store, then the one in memory. Both add to the same value, one after the other.
template <class Value>
void ask_both(Engine& engine, std::function<void(Store&, Value&)> task, const Then<Value>& then) {
  auto value = std::make_shared<Value>();
  const auto step = [value, task = std::move(task)](Store& store) {
    task(store, *value);
    return true;
  };
  const auto answer = [value, then](const Result<bool>& result) {
    const Error* failure = result.error();
    then(failure != nullptr ? Result<Value>(*failure) : Result<Value>(std::move(*value)));
  };
  engine.disk.ask<bool>(step, [&engine, step, answer](const Result<bool>& result) {
    if (result.error() != nullptr || engine.memory.is_unused()) {
      answer(result);
    } else {
      engine.memory.ask<bool>(step, answer);
    }
  });
}

bool comes_before(JobId one, JobId other, bool downward) {
  return downward ? one > other : one < other;
}

struct Search {
  Selection selection;
  bool downward = false;
  std::size_t limit = 0;
  std::vector<JobId> ids;
  Then<std::vector<JobId>> then;
};

void search_on(Engine& engine, const std::shared_ptr<Search>& search, JobId from) {
  const bool downward = search->downward;
  constexpr std::size_t ids_per_slice = 50'000;
  ask_both<Page>(
      engine,
      [selection = &search->selection, from, downward,
       limit = std::min(search->limit - search->ids.size(), ids_per_slice)](Store& store, Page& all) {
        const Page page = store.scan(*selection, from, downward, limit);
        all.ids.insert(all.ids.end(), page.ids.begin(), page.ids.end());
        if (page.resume && (!all.resume || comes_before(*page.resume, *all.resume, downward)))
          all.resume = page.resume;
      },
      [&engine, search, downward](Result<Page> result) {
        if (const Error* failure = result.error()) return search->then(*failure);
        Page& page = result.value();
        sort_ids(page.ids, downward);
        for (const JobId id : page.ids) {  // One store may have got further than the other.
          if (!page.resume || comes_before(id, *page.resume, downward)) search->ids.push_back(id);
        }
        if (page.resume && search->ids.size() < search->limit) return search_on(engine, search, *page.resume);
        search->then(std::move(search->ids));
      });
}

}  // namespace

bool JobFilter::matches(const Group& group) const {
  const GroupKey& key = group.key;
  return (!owner || key.owner == *owner) && (pool == nullptr || group.pool == pool) &&
         (!handler || key.handler == *handler) && (!batch || key.batch == *batch) &&
         (with_exec || key.handler != exec_handler);
}

Selection JobFilter::finished(Catalog& catalog, std::span<const State> states) const {
  Selection selection;
  std::ranges::copy_if(states, std::back_inserter(selection.states),
                       [&](State other) { return matches(other); });
  if (!owner && pool == nullptr && !handler && !batch && with_exec) return selection;
  selection.groups.emplace();
  for (const auto& [id, group] : catalog.groups()) {
    if (matches(group)) selection.groups->insert(id);
  }
  return selection;
}

std::vector<JobId> JobFilter::unfinished(Engine& engine, JobId from, bool downward, std::size_t limit) const {
  // Knowing how many there are spares a walk through the rest of a long backlog.
  std::unordered_set<const Group*> groups;
  std::int64_t existing = 0;
  for (const auto& [id, group] : engine.catalog().groups()) {
    if (group.tally.unfinished() == 0 || group.key.sharing != Sharing::none || !matches(group)) continue;
    groups.insert(&group);
    for (const State other : {State::scheduled, State::blocked, State::queued, State::running}) {
      existing += matches(other) ? group.tally[other] : 0;
    }
  }
  limit = std::min(limit, static_cast<std::size_t>(existing));

  std::vector<JobId> ids;
  ids.reserve(limit);
  const Group* last = nullptr;
  bool last_matches = false;
  const auto visit = [&](JobId id, const Job& job) {
    if (std::exchange(last, job.spec->group) != job.spec->group) last_matches = groups.contains(last);
    if (ids.size() < limit && last_matches && matches(job.state)) ids.push_back(id);
    return ids.size() < limit;
  };
  if (downward) {
    engine.scheduler.jobs().scan_down(from, visit);
  } else {
    engine.scheduler.jobs().scan_up(from, visit);
  }
  return ids;
}

void find_standings(Engine& engine, const std::vector<JobId>& ids, const Then<Standings>& then) {
  if (ids.empty()) return then(Standings{});
  // Only once all is stored does "unfinished" mean that.
  engine.when_all_tried([&engine, ids, then](const Error* failure) {
    if (failure != nullptr) return then(*failure);
    ask_both<Standings>(
        engine,
        [ids](Store& store, Standings& found) {
          for (const Standing& standing : store.standings(ids)) found.emplace(standing.id, standing);
        },
        then);
  });
}

void find_finished(Engine& engine, Selection selection, JobId from, bool downward, std::size_t limit,
                   const Then<std::vector<JobId>>& then) {
  if (selection.states.empty()) return then(std::vector<JobId>{});
  search_on(engine, std::make_shared<Search>(Search{std::move(selection), downward, limit, {}, then}), from);
}

void read_jobs(Engine& engine, std::vector<JobId> ids, const Then<JobPage>& then) {
  if (SharedPool* pool = ids.empty() ? nullptr : engine.shared.of(ids.front()))
    return pool->read(std::move(ids), then);
  const bool downward = ids.size() > 1 && ids.front() > ids.back();
  ask_both<JobPage>(
      engine,
      [ids = std::move(ids), downward](Store& store, JobPage& page) {
        std::span<const JobId> rest = ids;
        std::ranges::move(store.read(rest, 8 * mib), std::back_inserter(page.jobs));
        if (!rest.empty()) {
          const JobId last = ids[ids.size() - rest.size() - 1];
          if (!page.next || comes_before(last, *page.next, downward)) page.next = last;
        }
        std::erase_if(page.jobs, [&](const StoredJob& job) {
          return page.next && comes_before(*page.next, job.id, downward);
        });
        std::ranges::sort(page.jobs, [&](const StoredJob& one, const StoredJob& other) {
          return comes_before(one.id, other.id, downward);
        });
      },
      then);
}

}  // namespace poold
