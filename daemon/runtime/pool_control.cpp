#include "daemon/runtime/pool_control.hpp"

#include "daemon/runtime/engine.hpp"
#include "proto/json_writer.hpp"

namespace poold {
namespace {

/// The name under which a pause of all pools is kept.
const std::string all_pools = "*";

std::optional<int> optional_int(JsonView value) {
  return value ? std::optional(static_cast<int>(value.integer())) : std::nullopt;
}

ByName<HandlerRules> handler_rules(const Settings& settings) {
  ByName<HandlerRules> rules;
  for (const HandlerSettings& handler : settings.handlers) {
    const Policy defaults{.on_interrupt =
                              handler.kind == HandlerKind::exec ? OnInterrupt::fail : OnInterrupt::requeue};
    rules.emplace(handler.name, HandlerRules{defaults.with(handler.policy), handler.pool,
                                             handler.kind == HandlerKind::warm, rules.size()});
  }
  return rules;
}

}  // namespace

PoolControl::PoolControl(Engine& engine)
    : engine_(engine), resume_timer_(engine.loop, [this] { resume_expired(); }) {}

void PoolControl::restore(const Setting& setting) {
  const JsonView stored(setting.value);
  if (stored["temporary"].is_true() && engine_.catalog().find_pool(setting.name) == nullptr) {
    engine_.disk.record().settings.push_back({SettingKind::pool, setting.name, {}});
    return;
  }
  Override& kept = overrides_[setting.name];
  kept.paused = stored["paused"].is_true();
  if (stored["until"]) kept.paused_until = parse_time(stored["until"].string());
  kept.size = {optional_int(stored["max"]), optional_int(stored["min"])};
  kept.configured = {optional_int(stored["config_max"]), optional_int(stored["config_min"])};
  kept.created = stored["created"].is_true();
  kept.temporary = stored["temporary"].is_true();
}

void PoolControl::save(const std::string& name) {
  const Override& kept = overrides_[name];
  JsonObject stored;
  stored.add_given("paused", kept.paused).add_given("until", kept.paused_until);
  stored.add_given("max", kept.size.max_workers).add_given("min", kept.size.min_workers);
  stored.add_given("config_max", kept.configured.max_workers)
      .add_given("config_min", kept.configured.min_workers);
  stored.add_given("created", kept.created).add_given("temporary", kept.temporary);
  engine_.disk.record().settings.push_back({SettingKind::pool, name, stored.text()});
}

void PoolControl::configure() {
  const Settings& settings = *engine_.settings;
  ByName<PoolRules> rules;
  for (const auto& [name, pool] : settings.pools) {
    inherit_pause(name);
    Override& kept = overrides_[name];
    const bool new_max = kept.size.max_workers && kept.configured.max_workers != pool.rules.max_workers;
    const bool new_min = kept.size.min_workers && kept.configured.min_workers != pool.rules.min_workers;
    if (new_max) kept.size.max_workers.reset();
    if (new_min) kept.size.min_workers.reset();
    if (std::exchange(kept.created, false) || new_max || new_min) {
      kept.temporary = false;
      save(name);
    }
  }
  for (const auto& [name, kept] : overrides_) {
    if (kept.created || settings.pools.contains(name)) rules[name] = rules_of(name);
  }
  engine_.scheduler.configure(rules, handler_rules(settings), settings.max_running, read_clocks());
  for (const auto& [name, pool] : rules)
    engine_.scheduler.set_paused(engine_.catalog().pool(name), overrides_[name].paused);
  engine_.governor.configure();
  resume_expired();
}

PoolRules PoolControl::rules_of(const std::string& name) const {
  const auto configured = engine_.settings->pools.find(name);
  PoolRules rules = configured != engine_.settings->pools.end() ? configured->second.rules : PoolRules{};
  const Override& kept = overrides_.at(name);
  rules.max_workers = kept.size.max_workers.value_or(rules.max_workers);
  rules.min_workers = std::min(kept.size.min_workers.value_or(rules.min_workers), rules.max_workers);
  if (kept.temporary) rules.idle_timeout = std::chrono::seconds{1};
  return rules;
}

void PoolControl::inherit_pause(const std::string& name) {
  const auto all = overrides_.find(all_pools);
  if (overrides_.contains(name) || all == overrides_.end() || !all->second.paused) return;
  overrides_[name] = all->second;
  save(name);
}

Pool& PoolControl::require(const std::string& name) {
  if (Pool* pool = engine_.catalog().find_pool(name); pool != nullptr && pool->exists) return *pool;
  std::vector<std::string_view> known;
  for (const auto& [other, pool] : engine_.catalog().pools()) {
    if (pool.exists && is_shown(pool)) known.emplace_back(other);
  }
  throw Error(ErrorKind::unknown_pool, cat("there is no pool ", quote(name),
                                           " (resize with create makes one)", suggestion(name, known)));
}

bool PoolControl::is_shown(const Pool& pool) const {
  if (pool.tally.unfinished() > 0) return true;
  return pool.exists && !is_temporary(pool);
}

bool PoolControl::is_temporary(const Pool& pool) const {
  return pool.exists && overrides_.at(pool.name).temporary;
}

std::optional<Duration> PoolControl::longest_wait(Pool& pool) const {
  const std::optional<MonoTime> since = engine_.scheduler.oldest_queued(pool);
  SharedPool* shared = engine_.shared.of(pool);
  return std::max(since ? std::optional(mono_now() - *since) : std::nullopt,
                  shared != nullptr ? shared->longest_wait() : std::nullopt);
}

std::string PoolControl::problem_of(const Pool& pool) const {
  if (const SharedPool* shared = engine_.shared.of(pool)) {
    if (std::string problem = shared->health().problem; !problem.empty()) return problem;
  }
  return pool.exists ? engine_.dispatcher.problem_of(pool) : hindrance(pool);
}

std::optional<WallTime> PoolControl::paused_until(const Pool& pool) const {
  return pool.exists ? overrides_.at(pool.name).paused_until : std::nullopt;
}

std::string PoolControl::hindrance(const Pool& pool) const {
  if (!pool.exists)
    return cat("pool ", pool.name, " no longer exists; put it back in the config, or create it with resize");
  if (const SharedPool* shared = engine_.shared.of(pool)) {
    if (const SharedPool::Health health = shared->health(); !health.is_reachable())
      return cat("pool ", pool.name, ' ', health.problem);
    if (shared->pause_state().holds())
      return cat("pool ", pool.name, " is paused on all hosts; 'poolctl resume --all-hosts' lets it go on");
    return pool.paused ? cat("pool ", pool.name, " is paused on this host, so only others run its jobs") : "";
  }
  if (const std::optional<Error>& failure = engine_.disk.failure(); failure && pool.rules.durable)
    return failure->what();
  if (pool.cannot_start_workers()) return cat("pool ", pool.name, ": ", engine_.dispatcher.problem_of(pool));
  if (!pool.paused || engine_.shutdown.has_begun()) return {};
  if (const std::optional<WallTime> until = paused_until(pool)) {
    return cat("pool ", pool.name, " is paused for another ", format_duration(*until - wall_now()));
  }
  return cat("pool ", pool.name, " is paused; 'poolctl resume' lets it go on");
}

void PoolControl::pause(Pool* pool, std::optional<WallTime> until) {
  set_paused(pool, true, until);
}
void PoolControl::resume(Pool* pool) {
  set_paused(pool, false, std::nullopt);
}

void PoolControl::set_paused(Pool* pool, bool paused, std::optional<WallTime> until) {
  overrides_.try_emplace(all_pools);
  for (auto& [name, kept] : overrides_) {
    if ((pool != nullptr && name != pool->name) || (kept.paused == paused && kept.paused_until == until))
      continue;
    kept.paused = paused;
    kept.paused_until = until;
    save(name);
    if (Pool* changed = engine_.catalog().find_pool(name)) engine_.scheduler.set_paused(*changed, paused);
  }
  resume_expired();
}

void PoolControl::resume_expired() {
  std::optional<WallTime> next;
  for (auto& [name, kept] : overrides_) {
    if (!kept.paused_until) continue;
    if (*kept.paused_until > wall_now()) {
      next = std::min(next.value_or(WallTime::max()), *kept.paused_until);
      continue;
    }
    kept.paused = false;
    kept.paused_until.reset();
    save(name);
    if (Pool* pool = engine_.catalog().find_pool(name)) engine_.scheduler.set_paused(*pool, false);
  }
  resume_timer_.set(next);
  engine_.events.of_pools();
  engine_.dispatcher.wake();
}

void PoolControl::resize(Pool& pool, Size size) {
  const int max_workers = size.max_workers.value_or(pool.rules.max_workers);
  if (size.min_workers > max_workers)
    throw Invalid(cat("min_workers cannot be above max_workers, which is ", max_workers));
  Override& kept = overrides_[pool.name];
  if (size.max_workers) kept.size.max_workers = size.max_workers;
  if (size.min_workers) kept.size.min_workers = size.min_workers;
  if (const auto configured = engine_.settings->pools.find(pool.name);
      configured != engine_.settings->pools.end()) {
    kept.configured = {configured->second.rules.max_workers, configured->second.rules.min_workers};
  }
  save(pool.name);
  engine_.scheduler.set_rules(pool, rules_of(pool.name), read_clocks());
  engine_.scheduler.set_paused(pool, kept.paused);
  engine_.events.of_pools();
  engine_.dispatcher.wake();
}

Pool& PoolControl::create(const std::string& name, Size size, bool temporary) {
  check_name(name);
  if (!size.max_workers) size.max_workers = std::max(engine_.settings->cpus, size.min_workers.value_or(0));
  inherit_pause(name);
  Pool& pool = engine_.catalog().pool(name);
  if (size.min_workers <= size.max_workers) {
    overrides_[name].created = true;
    overrides_[name].temporary = temporary;
  }
  resize(pool, size);
  return pool;
}

}  // namespace poold
