// Methods that read or change chosen jobs.

#include "daemon/rpc/job_json.hpp"
#include "daemon/rpc/methods.hpp"
#include "daemon/rpc/selectors.hpp"
#include "daemon/rpc/waiting.hpp"
#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/job_control.hpp"
#include "daemon/runtime/job_options.hpp"
#include "daemon/runtime/listing.hpp"
#include "proto/limits.hpp"

namespace poold {
namespace {

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();
constexpr std::array unsuccessful{State::failed, State::cancelled};

JsonObject count_of(std::int64_t count) {
  return JsonObject().add("count", count);
}

void get(Call& call, const Fields& params, const Host& /*host*/) {
  answer_with_job(call, params.require("id", read_job_id));
}

Paging read_paging(const Fields& params) {
  Paging paging{
      .limit = static_cast<std::size_t>(params.integer("limit", 1, limits::list_page).value_or(100)),
      .newest = params.flag("newest"),
      .before = params.read("before", read_job_ids).value_or(std::vector<JobId>{})};
  if (params["after"].text() != "0") paging.after = params.read("after", read_job_id).value_or(JobId{});
  if (paging.newest && params["after"]) throw Invalid("give after or newest, not both");
  if (!paging.newest && params["before"]) throw Invalid("before needs newest");
  return paging;
}

void list(Call& call, const Fields& params, const Host& /*host*/) {
  const JobFilter filter = read_filter(call, params);
  JsonObject result;
  for (const auto& [name, pool] : call.engine.catalog().pools()) {
    const SharedPool* shared = call.engine.shared.of(pool);
    if (filter.pool == nullptr && shared != nullptr && !shared->health().is_reachable())
      result = JsonObject().add("problem", call.engine.pools.hindrance(pool));
  }
  list_jobs(
      call.engine, filter, read_paging(params),
      call.then<Listing>([filter, result, brief = params.flag("brief")](Call& self,
                                                                        const Listing& listing) mutable {
        std::vector<JsonObject> jobs;
        for (const StoredJob& job : listing.jobs) {
          if (!filter.matches(state_of(self.engine, job))) continue;
          JsonObject whole = job_json(self.engine, job);
          jobs.push_back(brief ? briefly(whole) : std::move(whole));
        }
        self.answer(result.add("jobs", jobs).add("next", listing.after).add_given("older", listing.before));
      }));
}

/// With those of shared pools, which come last.
std::vector<JobId> and_shared(Engine& engine, std::vector<JobId> ids, const JobFilter& filter,
                              bool finished) {
  const auto matches = [&](const Group& group, State state) {
    return (finished ? state > State::succeeded : !is_final(state)) && filter.matches(state) &&
           filter.matches(group);
  };
  for (const auto& [home, pool] : engine.shared.all())
    std::ranges::copy(pool->select(id_in(home, 0), false, no_limit, matches), std::back_inserter(ids));
  return ids;
}

/// Calls `use(call, ids)` with the chosen jobs that are finished, or those that are not.
template <class Use>
void with_chosen(Call& call, const Fields& params, bool finished, Use use) {
  require_one_selector(params);
  JobFilter filter = read_filter(call, params);
  filter.with_exec = !finished || call.caller.role == Role::owner;
  const auto is_chosen = [&](const auto& entry) {
    return entry.second.is_used && entry.second.name == filter.batch;
  };
  if (filter.batch && (filter.owner || std::ranges::none_of(call.engine.catalog().batches(), is_chosen)))
    read_batch(call, params);

  if (const auto ids = params.read("ids", read_job_ids)) {
    resolve_ids(call, *ids, params.flag("skip_unknown"),
                call.then<std::vector<Standing>>([filter, finished, use](
                                                     Call& self, const std::vector<Standing>& standings) {
                  std::vector<JobId> chosen;
                  for (const Standing& job : standings) {
                    const Group& group = self.engine.catalog().group(job.group);
                    if (finished && !self.caller.may_run(group)) {
                      throw Error(ErrorKind::forbidden,
                                  cat("job ", job.id,
                                      " is a command, which only the daemon's user and root may run"));
                    }
                    if (is_final(job.state) == finished && filter.matches(job.state) && filter.matches(group))
                      chosen.push_back(job.id);
                  }
                  use(self, chosen);
                }));
  } else if (filter.pool == nullptr && !filter.batch && !filter.state && !filter.handler) {
    throw Invalid("say which jobs, with ids, batch, pool, handler or state");
  } else if (finished) {
    find_finished(call.engine, filter.finished(call.engine.catalog(), unsuccessful), JobId{}, false, no_limit,
                  call.then<std::vector<JobId>>([filter, use](Call& self, std::vector<JobId>& own) {
                    use(self, and_shared(self.engine, std::move(own), filter, true));
                  }));
  } else {
    use(call,
        and_shared(call.engine, filter.unfinished(call.engine, JobId{}, false, no_limit), filter, false));
  }
}

void cancel(Call& call, const Fields& params, const Host& /*host*/) {
  with_chosen(call, params, false, [](Call& self, const std::vector<JobId>& ids) {
    cancel_jobs(self.engine, ids, self.then<std::int64_t>([](Call& same, std::int64_t count) {
      same.answer_when_stored(count_of(count));
    }));
  });
  if (!params["batch"] || params["state"] || params["handler"]) return;
  // Its feeder may have more on the way.
  Batch* batch = call.engine.catalog().find_batch(call.caller.uid, params["batch"].string());
  if (batch == nullptr || !batch->open) return;
  if (batch->fed_elsewhere_until < wall_now()) call.engine.batches.set_halted(*batch, true);
  for (SharedPool* pool : call.engine.shared.of(*batch)) pool->halt_batch(*batch);
}

void retry(Call& call, const Fields& params, const Host& /*host*/) {
  call.engine.shutdown.refuse_if_stopping();
  if (const auto state = read_filter(call, params).state; state && *state < State::failed) {
    throw Invalid("state: only failed and cancelled jobs can be retried");
  }
  with_chosen(call, params, true, [](Call& self, const std::vector<JobId>& ids) {
    const JobFilter allowed{.owner = self.caller.is_admin() ? std::nullopt : std::optional(self.caller.uid),
                            .with_exec = self.caller.role == Role::owner};
    retry_jobs(self.engine, ids, allowed.finished(self.engine.catalog()),
               self.then<std::int64_t>([](Call& same, std::int64_t count) { same.answer(count_of(count)); }));
  });
}

void prioritize(Call& call, const Fields& params, const Host& /*host*/) {
  const Priority priority = params.require("priority", read_priority);
  with_chosen(call, params, false, [priority](Call& self, const std::vector<JobId>& ids) {
    for (const JobId id : self.caller.is_admin() ? std::vector<JobId>() : ids) {
      const HandlerSettings* handler =
          self.engine.settings->find_handler(glance_at(self.engine, id)->group->key.handler);
      if (handler != nullptr) check_ceilings({.priority = priority}, handler->policy);
    }
    self.answer_when_stored(count_of(prioritize_jobs(self.engine, ids, priority)));
  });
}

void prune(Call& call, const Fields& params, const Host& /*host*/) {
  const JobFilter filter = read_filter(call, params);
  if (filter.state && !is_final(*filter.state))
    throw Invalid("state: only finished jobs can be pruned; cancel the others first");
  const Selection selection = filter.finished(call.engine.catalog());
  const WallTime before = wall_now() + Duration{1} - params.duration("older_than").value_or(Duration::zero());
  const auto last_the_shared = call.then<std::int64_t>([selection, before](Call& self, std::int64_t own) {
    std::vector<SharedPool*> pools;
    for (const auto& [home, pool] : self.engine.shared.all()) pools.push_back(pool.get());
    SharedPools::on_each(
        pools,
        [selection, before](SharedPool& pool, Then<std::int64_t> then) {
          pool.prune(selection, before, std::move(then));
        },
        own, self.then<std::int64_t>([](Call& same, std::int64_t count) { same.answer(count_of(count)); }));
  });
  call.engine.disk_retention.prune(
      selection, before,
      call.then<std::int64_t>([selection, before, last_the_shared](Call& self, std::int64_t on_disk) {
        if (self.engine.memory.is_unused()) return last_the_shared(on_disk);
        self.engine.memory_retention.prune(selection, before, last_the_shared, on_disk);
      }));
}

}  // namespace

void answer_with_job(Call& call, JobId id) {
  read_jobs(call.engine, {id}, call.then<JobPage>([id](Call& self, const JobPage& page) {
    if (page.jobs.empty()) throw unknown_job(id);
    const StoredJob& job = page.jobs.front();
    self.caller.require_sight(id, self.engine.catalog().group(job.group));
    const bool has_just_ended =
        !job.outcome && !job.shared && self.engine.scheduler.jobs().find(id) == nullptr;
    if (has_just_ended && !self.engine.disk.failure()) return answer_with_job(self, id);
    self.answer(job_json(self.engine, job));
  }));
}

std::vector<Method> job_methods() {
  return {
      {"get", {"id"}, get, Method::Sight::reads},
      {"list",
       {"state", "pool", "handler", "batch", "after", "limit", "newest", "before", "brief"},
       list,
       Method::Sight::reads},
      {"cancel", {"ids", "batch", "pool", "handler", "state", "skip_unknown"}, cancel, Method::Sight::acts},
      {"retry", {"ids", "batch", "pool", "handler", "state", "skip_unknown"}, retry, Method::Sight::acts},
      {"prioritize",
       {"priority", "ids", "batch", "pool", "handler", "state", "skip_unknown"},
       prioritize,
       Method::Sight::reads},
      {"prune", {"state", "pool", "batch", "handler", "older_than"}, prune, Method::Sight::reads},
  };
}

}  // namespace poold
