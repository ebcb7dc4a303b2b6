#include "daemon/config/sections.hpp"

#include <unistd.h>

#include <limits>

#include "common/paths.hpp"
#include "daemon/config/machine.hpp"
#include "daemon/config/shared.hpp"
#include "daemon/runtime/exec_args.hpp"
#include "proto/limits.hpp"

namespace poold {
namespace {

constexpr std::int64_t any_count = std::numeric_limits<std::int64_t>::max() / 4;

constexpr auto pool_keys = std::to_array<std::string_view>({"max_workers",
                                                            "min_workers",
                                                            "scaling",
                                                            "scale_threshold",
                                                            "idle_timeout",
                                                            "queue_size",
                                                            "queue_bytes",
                                                            "durable",
                                                            "rate",
                                                            "shared",
                                                            "credentials",
                                                            "tls_ca",
                                                            "tls_cert",
                                                            "tls_key",
                                                            "replicas",
                                                            "lease",
                                                            "worker",
                                                            "cwd",
                                                            "env",
                                                            "user",
                                                            "worker_concurrency",
                                                            "start_timeout",
                                                            "max_jobs",
                                                            "max_memory"});
constexpr auto handler_keys =
    std::to_array<std::string_view>({"pool", "timeout", "kill_grace", "retries", "backoff", "max_backoff",
                                     "on_interrupt", "priority", "command", "params", "cwd", "env", "user"});
constexpr auto schedule_keys =
    std::to_array<std::string_view>({"cron", "timezone", "handler", "args", "overlap", "catch_up"});

template <class Enum>
auto one_of(std::span<const std::string_view> names) {
  return [names](const std::string& text) { return static_cast<Enum>(choose(text, names)); };
}

template <class Field, class Value>
void set_if_given(Field& field, const std::optional<Value>& value) {
  if (value) field = static_cast<Field>(*value);
}

void refuse_any(const Table& table, std::span<const std::string_view> keys, std::string_view why) {
  for (const std::string_view key : keys) {
    if (table.has(key)) table.refuse(key, why);
  }
}

Surroundings read_surroundings(const Table& table, const std::string& folder) {
  Surroundings surroundings{resolve_path(table.text("cwd").value_or("."), folder), table.texts("env"),
                            table.read("user", find_account)};
  for (const auto& [name, value] : surroundings.env) {
    if (name.empty() || name.find_first_of(std::string_view("=\0", 2)) != std::string::npos) {
      table.refuse("env", cat(quote(name), " cannot be a variable's name"));
    }
  }
  if (surroundings.user && surroundings.user->uid == ::geteuid()) surroundings.user.reset();
  if (surroundings.user && ::geteuid() != 0)
    table.refuse("user", "only a daemon that root runs can change the user");
  return surroundings;
}

std::optional<Strings> read_command(const Table& table, std::string_view key, const std::string& folder) {
  std::optional<Strings> words = table.command(key);
  if (words && words->front().find('/') != std::string::npos)
    words->front() = resolve_path(words->front(), folder);
  return words;
}

PoolSettings read_pool(const Table& table, const std::string& folder, int cpus) {
  table.allow_only(pool_keys);
  PoolSettings pool;
  PoolRules& rules = pool.rules;
  set_if_given(rules.min_workers, table.integer("min_workers", 0, limits::workers));
  rules.max_workers = static_cast<int>(
      table.integer("max_workers", 1, limits::workers).value_or(std::max(cpus, rules.min_workers)));
  if (rules.min_workers > rules.max_workers) table.refuse("min_workers", "it cannot be above max_workers");
  set_if_given(rules.scaling, table.read("scaling", one_of<Scaling>(scaling_names)));
  set_if_given(rules.scale_threshold, table.integer("scale_threshold", 1, limits::workers));
  set_if_given(rules.idle_timeout, table.read("idle_timeout", parse_duration));
  set_if_given(rules.durable, table.read("durable", parse_boolean));
  set_if_given(rules.queue_size, table.integer("queue_size", 1, any_count));
  rules.queue_bytes =
      table.read("queue_bytes", parse_size).value_or(rules.durable ? rules.queue_bytes : 512 * mib);
  if (rules.queue_bytes == 0) table.refuse("queue_bytes", "no job would fit");
  set_if_given(rules.start_interval, table.read("rate", parse_rate));

  pool.shared = read_shared(table, folder);
  rules.shared = pool.shared.has_value();

  pool.worker = read_command(table, "worker", folder).value_or(Strings());
  rules.warm = !pool.worker.empty();
  if (!rules.warm)
    refuse_any(table, std::span(pool_keys).last(7), "it applies only to a warm pool, which has a worker");
  pool.surroundings = read_surroundings(table, folder);
  set_if_given(rules.worker_concurrency, table.integer("worker_concurrency", 1, 100'000));
  set_if_given(pool.start_timeout, table.read("start_timeout", parse_duration));
  pool.max_jobs = table.integer("max_jobs", 1, any_count);
  pool.max_memory = table.read("max_memory", parse_size);
  return pool;
}

PolicyOverrides read_policy(const Table& table) {
  using Range = std::numeric_limits<Priority>;
  return {table.read("timeout", parse_duration),
          table.read("kill_grace", parse_duration),
          table.read("backoff", parse_duration),
          table.read("max_backoff", parse_duration),
          table.integer("retries", 0, limits::retries),
          table.integer("priority", Range::min(), Range::max()),
          table.read("on_interrupt", one_of<OnInterrupt>(on_interrupt_names))};
}

template <class Value>
std::vector<std::string_view> names_in(const ByName<Value>& map) {
  std::vector<std::string_view> names;
  for (const auto& entry : map) names.emplace_back(entry.first);
  return names;
}

/// A handler that is built in, or linked in, comes with its kind set, and the table only gives it options.
void read_handler(const Table& table, const std::string& folder, const Settings& settings,
                  HandlerSettings& handler, bool is_built_in) {
  table.allow_only(handler_keys);
  handler.policy = read_policy(table);
  handler.pool = table.text("pool");
  const std::string pool_name = handler.pool.value_or(std::string(default_pool));
  const auto pool = settings.pools.find(pool_name);
  if (pool == settings.pools.end())
    table.refuse("pool",
                 cat("there is no pool ", quote(pool_name), suggestion(pool_name, names_in(settings.pools))));
  if (pool->second.shared && handler.policy.priority.value_or(0) != 0)
    table.refuse("priority", cat("the pool ", quote(pool_name), " is shared, and cannot honour it"));
  if (pool->second.shared && handler.pool && handler.kind == HandlerKind::exec)
    table.refuse("pool", "exec is never shared between machines");
  const bool is_warm = pool->second.rules.warm;
  const std::span process_keys = std::span(handler_keys).last(5);

  if (is_built_in) {
    refuse_any(table, process_keys,
               cat(quote(handler.name), " is built into the daemon; choose another name"));
    if (handler.pool && is_warm)
      table.refuse("pool", "a handler that is built into the daemon cannot be in a warm pool");
    return;
  }
  handler.pool = pool_name;
  if (is_warm) {
    handler.kind = HandlerKind::warm;
    refuse_any(table, process_keys,
               cat("the handler is served by the workers of the warm pool ", quote(pool_name),
                   ", so this does not apply"));
    return;
  }
  const std::optional<Strings> words = read_command(table, "command", folder);
  if (!words) table.refuse("", "give it a command, or a pool that has a worker");
  handler.kind = HandlerKind::command;
  CommandTemplate& command =
      handler.command.emplace(table.at("command", [&] { return CommandTemplate(*words); }));
  for (const auto& param : table.texts("params"))
    table.at("params", [&] { command.constrain(param.first, param.second); });
  handler.surroundings = read_surroundings(table, folder);
}

ScheduleSettings read_schedule(const Table& table, const Settings& settings) {
  table.allow_only(schedule_keys);
  const std::optional<std::string> cron = table.text("cron");
  const std::optional<std::string> name = table.text("handler");
  if (!cron || !name) table.refuse("", "it needs both cron and handler");
  ScheduleSettings schedule{.cron_text = *cron,
                            .cron = table.at("cron", [&] { return Cron(*cron); }),
                            .zone_name = table.text("timezone").value_or("local"),
                            .zone = cctz::local_time_zone(),
                            .handler = *name,
                            .args = table.json("args").value_or("null")};
  if (schedule.zone_name != "local" && !cctz::load_time_zone(schedule.zone_name, &schedule.zone)) {
    table.refuse("timezone", cat(quote(schedule.zone_name),
                                 " is not a known time zone; use an IANA name, such as Europe/Paris"));
  }
  constexpr auto overlaps = std::to_array<std::string_view>({"skip", "allow"});
  set_if_given(schedule.allow_overlap, table.read("overlap", one_of<bool>(overlaps)));
  set_if_given(schedule.catch_up, table.read("catch_up", parse_boolean));

  const HandlerSettings* handler = settings.find_handler(*name);
  if (handler == nullptr) {
    table.refuse("handler", *name == exec_handler ? "exec needs allow_exec = true"
                                                  : cat("there is no handler ", quote(*name),
                                                        suggestion(*name, settings.handler_names())));
  }
  table.at("args", [&] {
    if (handler->command) std::ignore = handler->command->fill(JsonView(schedule.args));
    if (handler->kind == HandlerKind::exec) std::ignore = ExecArgs(JsonView(schedule.args));
  });
  return schedule;
}

void check_table_name(const Table& table, const std::string& name) {
  table.at("", [&] { check_name(name); });
}

}  // namespace

void read_pools(const Table& top, const std::string& folder, Settings& settings) {
  settings.pools[std::string(default_pool)].rules.max_workers = settings.cpus;
  for (const auto& [name, table] : top.tables("pools")) {
    check_table_name(table, name);
    settings.pools[name] = read_pool(table, folder, settings.cpus);
    if (table.has("shared") && name.find_first_of(".:") != std::string::npos)
      table.refuse("",
                   "a shared pool's name is part of NATS subjects and of ids, so it cannot have '.' or ':'");
  }
}

void read_handlers(const Table& top, const std::string& folder, const NativeHandlers& natives,
                   Settings& settings) {
  ByName<HandlerSettings> handlers;
  for (const auto& [name, native] : natives)
    handlers[name] = {.name = name, .kind = HandlerKind::native, .native = native};
  handlers[std::string(exec_handler)] = {
      .name = std::string(exec_handler), .kind = HandlerKind::exec, .surroundings = {.cwd = folder}};
  for (const auto& [name, table] : top.tables("handlers")) {
    check_table_name(table, name);
    const auto [handler, is_new] = handlers.try_emplace(name, HandlerSettings{.name = name});
    read_handler(table, folder, settings, handler->second, !is_new);
  }
  for (auto& [name, handler] : handlers) {
    if (settings.allow_exec || name != exec_handler) settings.handlers.push_back(std::move(handler));
  }
}

void read_schedules(const Table& top, Settings& settings) {
  for (const auto& [name, table] : top.tables("schedules")) {
    check_table_name(table, name);
    settings.schedules.emplace(name, read_schedule(table, settings));
  }
}

}  // namespace poold
