// Before a method looks at shared pools, this daemon hears what the others have done to them.

#include "daemon/rpc/methods.hpp"
#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

using Sight = Method::Sight;

/// The pools that the params single out. None if they could mean any.
std::optional<std::set<SharedPool*>> named_pools(Call& call, const Fields& params) {
  Engine& engine = call.engine;
  std::set<SharedPool*> pools;
  const auto add = [&](std::string_view name) {
    const Pool* pool = engine.catalog().find_pool(name);
    if (SharedPool* shared = pool != nullptr ? engine.shared.of(*pool) : nullptr) pools.insert(shared);
  };
  if (const JsonView ids = params["ids"] ? params["ids"] : params["id"]) {
    for (const JsonView id : ids.is_array() ? ids.items() : std::vector{ids}) {
      if (const std::string text = id.is_string() ? id.string() : ""; !text.empty())
        add(text.substr(0, text.rfind(':')));
    }
  } else if (params["pool"].is_string()) {
    add(params["pool"].string());
  } else {
    return std::nullopt;
  }
  return pools;
}

/// Whether a method that acts on jobs must fail, rather than pass over a pool that it cannot reach.
bool may_concern(Call& call, const Fields& params, SharedPool& pool) {
  Engine& engine = call.engine;
  if (const Batch* batch = params["batch"].is_string()
                               ? engine.catalog().find_batch(call.caller.uid, params["batch"].string())
                               : nullptr)
    return std::ranges::count(engine.shared.of(*batch), &pool) > 0;
  const HandlerSettings* handler =
      params["handler"].is_string() ? engine.settings->find_handler(params["handler"].string()) : nullptr;
  return handler == nullptr || !handler->pool ||
         engine.shared.of(engine.catalog().pool(*handler->pool)) == &pool;
}

void run_now(const Method& method, Call& call, const Fields& params, const Host& host) {
  try {
    method.run(call, params, host);
  } catch (const std::runtime_error& failure) {
    call.fail(Error::from(failure));
  }
}

}  // namespace

void run_method(const Method& method, Call& call, const Fields& params, const Host& host) {
  if (method.sight == Sight::none || call.engine.shared.all().empty())
    return run_now(method, call, params, host);

  const std::optional<std::set<SharedPool*>> named = named_pools(call, params);
  std::vector<SharedPool*> pools;
  std::set<SharedPool*> required;
  for (const auto& [home, pool] : call.engine.shared.all()) {
    if (named && !named->contains(pool.get())) continue;
    pools.push_back(pool.get());
    // A wait can go by what was last heard: it lasts until the jobs are heard to have ended.
    const bool needs_it =
        method.sight == Sight::acts || (method.sight == Sight::waits && !pool->health().is_loaded);
    if (named || (needs_it && may_concern(call, params, *pool))) required.insert(pool.get());
  }

  JsonObject copy;
  for (const JsonView::Member& member : params.members()) copy.add(member.name.string(), member.value);
  const auto catch_up = [required](SharedPool& pool, Then<std::int64_t> then) {
    if (required.contains(&pool))
      return pool.catch_up(SharedPool::deadline, counting_nothing(std::move(then)));
    pool.catch_up(std::chrono::milliseconds{500}, [then = std::move(then)](const Error*) { then(0); });
  };
  SharedPools::on_each(std::move(pools), catch_up, 0,
                       call.then<std::int64_t>([&method, &host, copy](Call& self, std::int64_t) {
                         const auto members = JsonView(copy.text()).members();
                         run_now(method, self, Fields(members), host);
                       }));
}

}  // namespace poold
