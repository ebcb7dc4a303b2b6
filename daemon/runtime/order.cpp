#include "daemon/runtime/order.hpp"

#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/exec_args.hpp"
#include "daemon/runtime/job_options.hpp"

namespace poold {
namespace {

const HandlerSettings& find_handler(const Settings& settings, const Caller& caller, const std::string& name) {
  if (name == exec_handler && caller.role != Role::owner) {
    throw Error(ErrorKind::forbidden,
                "only the daemon's user and root may run their own commands; use a handler");
  }
  if (const HandlerSettings* handler = settings.find_handler(name)) return *handler;
  if (name == exec_handler) {
    throw Error(ErrorKind::forbidden,
                "this daemon runs only its registered handlers; set allow_exec = true to run any command");
  }
  throw Error(ErrorKind::unknown_handler,
              cat("there is no handler ", quote(name), suggestion(name, settings.handler_names())));
}

Pool& choose_pool(Engine& engine, const Caller& caller, const HandlerSettings& handler,
                  const Fields& fields) {
  const std::optional<std::string> wanted = fields.string("pool");
  if (wanted) caller.require_admin("choose a pool");
  Pool& pool = engine.pools.require(wanted.value_or(handler.pool.value_or(std::string(default_pool))));
  if (handler.pool && pool.name != *handler.pool) {
    throw Invalid(cat("pool: the config puts the handler ", quote(handler.name), " in the pool ",
                      quote(*handler.pool), ", so its jobs cannot have another (as map -j would give them)"));
  }
  if (pool.rules.warm && handler.kind != HandlerKind::warm) {
    throw Invalid(
        cat("pool: the workers of ", quote(pool.name), " serve only its own handlers; choose another pool"));
  }
  return pool;
}

}  // namespace

void check_ceilings(const PolicyOverrides& asked, const PolicyOverrides& allowed) {
  const auto check = [](std::string_view name, const auto& value, const auto& ceiling) {
    if (value && ceiling && *value > *ceiling) {
      throw Error(ErrorKind::forbidden,
                  cat(name, ": only an admin may exceed the handler's own ", name, " = ", to_json(*ceiling)));
    }
  };
  const auto span = [](std::optional<Duration> timeout) {
    return timeout == Duration::zero() ? Duration::max() : timeout;
  };
  check("timeout", span(asked.timeout), span(allowed.timeout));
  check("kill_grace", asked.kill_grace, allowed.kill_grace);
  check("retries", asked.retries, allowed.retries);
  check("priority", asked.priority, allowed.priority);
}

void check_shareable(std::string_view handler, const JobOptions& options) {
  if (handler == exec_handler)
    throw Invalid(
        "exec is never shared between machines; register a handler, or choose a pool that is not shared");
  const std::string_view refused = options.policy.priority.value_or(0) != 0 ? "priority"
                                   : !options.after.empty()                 ? "after"
                                   : !options.serial.empty()                ? "serial"
                                                                            : "";
  if (!refused.empty())
    throw Invalid(
        cat(refused, ": a shared pool cannot honour it; leave it out, or use a pool that is not shared"));
}

Terms::Terms(Engine& engine, const Caller& caller, const Fields& fields, bool force_durable)
    : catalog(engine.catalog()),
      settings(engine.settings),
      handler(&find_handler(*settings, caller,
                            fields.require("handler", [](JsonView name) { return name.string(); }))) {
  const Pool& pool = choose_pool(engine, caller, *handler, fields);
  JobOptions options = read_job_options(fields, wall_now());
  if (!caller.is_admin()) check_ceilings(options.policy, handler->policy);
  if (!options.policy.priority) options.policy.priority = handler->policy.priority;

  const std::string batch = fields.read("batch", read_name).value_or("");
  max_failures = fields.integer("max_failures", 1, raw(beyond_all_jobs));
  if (max_failures && batch.empty()) throw Invalid("max_failures needs a batch");

  if (pool.rules.shared) {
    check_shareable(handler->name, options);
    const Batch* known = engine.catalog().find_batch(caller.uid, batch);
    if (max_failures || (known != nullptr && known->max_failures > 0))
      throw Invalid(
          "max_failures: a shared pool cannot honour it; leave it out, or use a pool that is not shared");
  }
  if (!options.after.empty() && is_shared(options.after.back()))
    throw Invalid("after: no job can follow one in a shared pool");
  options_text = options_json(options);
  Group& group = engine.catalog().group({handler->name, pool.name, batch, caller.uid,
                                         !pool.rules.shared && (pool.rules.durable || force_durable),
                                         pool.rules.shared ? Sharing::shared : Sharing::none});
  spec = std::make_shared<const Spec>(Spec{&group, std::move(options)});
  ++group.requests;
}

Terms::~Terms() {
  --spec->group->requests;
  catalog.forget_if_unused(*spec->group);
}

void Order::add(const Terms& terms, JsonView args, JsonView common) {
  if (args.text().empty()) args = JsonView("null");
  args.check_limits("args");
  Item item{&terms, args.text(), nullptr};
  if (terms.handler->command) std::ignore = terms.handler->command->fill(args);
  if (terms.handler->kind == HandlerKind::exec) add_exec(item, args, common);
  items_.push_back(item);
  has_parents_ |= !terms.spec->options.after.empty();
}

void Order::add_exec(Item& item, JsonView args, JsonView common) {
  if (!args.is_object()) std::ignore = ExecArgs(args);
  if (common.text().data() != common_.text().data()) {
    common_members_ = common ? common.members() : std::vector<JsonView::Member>{};
    common_ = common;
  }
  const Fields shared(common_members_);
  shared.allow_only({"cwd", "env", "umask"});

  std::string& text = rewritten_args_.emplace_back(without_members(args, {"env"}));
  for (const std::string_view name : {"cwd", "umask"}) {
    if (text.size() > 2 && shared[name] && !args[name])
      text.insert(text.size() - 1, cat(",\"", name, "\":", shared[name].text()));
  }
  std::ignore = ExecArgs(JsonView(text));
  item.args = text;

  const JsonView env = args["env"] ? args["env"] : shared["env"];
  if (!env) return;
  if (env.text().data() != last_env_.text().data() && env.text() != last_env_.text()) {
    env.check_limits("env");
    read_environment(env);
    environments_.push_back(std::make_shared<const std::string>(env.text()));
  }
  last_env_ = env;
  item.environment = &environments_.back();
}

void Order::clear() {
  items_.clear();
  has_parents_ = is_list = false;
  if (rewritten_args_.empty()) return;
  rewritten_args_.clear();
  environments_.clear();
  common_members_.clear();
  common_ = last_env_ = {};
}

Pool* Order::shared_pool() const {
  const auto pool_of = [](const Item& item) {
    const Group& group = *item.terms->spec->group;
    return group.key.sharing == Sharing::shared ? group.pool : nullptr;
  };
  Pool* pool = items_.empty() ? nullptr : pool_of(items_.front());
  if (std::ranges::any_of(items_, [&](const Item& item) { return pool_of(item) != pool; }))
    throw Invalid(
        "jobs for a shared pool cannot be accepted, all or none, with jobs for another pool; submit them "
        "apart");
  return pool;
}

std::vector<JobId> Order::parents() const {
  std::vector<JobId> ids;
  std::size_t edges = 0;
  const Terms* last = nullptr;
  for (const Item& item : items_) {
    const std::vector<JobId>& after = item.terms->spec->options.after;
    if (std::exchange(last, item.terms) != item.terms) ids.insert(ids.end(), after.begin(), after.end());
    edges += after.size();
  }
  constexpr std::size_t most_edges = 1'000'000;
  if (edges > most_edges) {
    throw Error(ErrorKind::too_large,
                "a call may add 1,000,000 dependencies at most; put a noop job between the two sets");
  }
  sort_ids(ids);
  return ids;
}

}  // namespace poold
