#include "daemon/rpc/selectors.hpp"

#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/job_options.hpp"

namespace poold {
namespace {

struct Resolution {
  std::shared_ptr<Call> call;
  std::vector<JobId> ids;
  bool skip_unknown = false;
  Then<std::vector<Standing>> then;
  Standings finished;
  std::unordered_set<JobId> unknown;
};

std::vector<Standing> collect(const Resolution& state) {
  Engine& engine = state.call->engine;
  std::vector<Standing> standings;
  for (const JobId id : state.ids) {
    if (const std::optional<SharedPool::Glance> job = glance_at(engine, id)) {
      standings.push_back({id, job->group->id, job->state});
    } else if (const auto found = state.finished.find(id); found != state.finished.end()) {
      standings.push_back(found->second);
    } else if (state.skip_unknown) {
      continue;
    } else {
      throw unknown_job(id);
    }
    const Group& group = engine.catalog().group(standings.back().group);
    if (state.skip_unknown && !state.call->caller.may_see(group)) {
      standings.pop_back();
    } else {
      state.call->caller.require_sight(id, group);
    }
  }
  return standings;
}

/// Jobs go on ending while the store is asked, so it is asked again until none is unaccounted for.
void resolve(const std::shared_ptr<Resolution>& state) {
  Engine& engine = state->call->engine;
  std::vector<JobId> open;
  std::ranges::copy_if(state->ids, std::back_inserter(open), [&](JobId id) {
    return !is_shared(id) && engine.scheduler.jobs().find(id) == nullptr && !state->finished.contains(id) &&
           !state->unknown.contains(id);
  });
  if (open.empty()) {
    try {
      std::vector<Standing> standings = collect(*state);
      state->then(std::move(standings));
    } catch (const Error& refusal) {
      state->then(refusal);
    }
    return;
  }
  find_standings(engine, open, [state, open](Result<Standings> result) {
    if (const Error* failure = result.error()) return state->then(*failure);
    for (const JobId id : open) {
      const auto found = result.value().find(id);
      if (found == result.value().end()) {
        state->unknown.insert(id);
      } else if (is_final(found->second.state)) {
        state->finished.insert(*found);
      }
    }
    resolve(state);
  });
}

}  // namespace

JobFilter read_filter(Call& call, const Fields& params) {
  JobFilter filter;
  filter.pool = read_pool(call, params);
  filter.handler = params.string("handler");
  filter.batch = params.read("batch", read_name);
  filter.state = params.read("state", [](JsonView value) {
    return static_cast<State>(1 + choose(value.string(), std::span(state_names).subspan(1)));
  });
  if (!call.caller.is_admin()) filter.owner = call.caller.uid;
  // Batch names are per user. An admin who has none of that name means other users'.
  if (filter.batch && call.engine.catalog().find_batch(call.caller.uid, *filter.batch) != nullptr)
    filter.owner = call.caller.uid;
  return filter;
}

void require_one_selector(const Fields& params) {
  const auto is_given = [&](std::string_view name) { return static_cast<bool>(params[name]); };
  if (std::ranges::count_if(std::array{"ids", "batch", "pool"}, is_given) > 1)
    throw Invalid("give only one of ids, batch and pool");
}

Pool* read_pool(Call& call, const Fields& params) {
  const std::optional<std::string> name = params.string("pool");
  if (!name) return nullptr;
  Pool* pool = call.engine.catalog().find_pool(*name);
  return pool != nullptr ? pool : &call.engine.pools.require(*name);
}

Batch* read_batch(Call& call, const Fields& params) {
  const std::optional<std::string> name = params.read("batch", read_name);
  if (!name) return nullptr;
  Batch* batch = call.engine.catalog().find_batch(call.caller.uid, *name);
  if (batch == nullptr)
    throw Error(ErrorKind::unknown_job,
                cat("you have no batch ", quote(*name), "; 'poolctl batches' lists them"));
  return batch;
}

void resolve_ids(Call& call, const std::vector<JobId>& ids, bool skip_unknown,
                 const Then<std::vector<Standing>>& then) {
  resolve(std::make_shared<Resolution>(Resolution{call.shared_from_this(), ids, skip_unknown, then, {}, {}}));
}

}  // namespace poold
