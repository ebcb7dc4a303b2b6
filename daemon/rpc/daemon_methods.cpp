// Methods that control the daemon and its pools, or show its config.

#include <fcntl.h>

#include "common/paths.hpp"
#include "daemon/rpc/methods.hpp"
#include "daemon/rpc/selectors.hpp"
#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/job_options.hpp"
#include "proto/limits.hpp"
#include "proto/openrpc.hpp"

namespace poold {
namespace {

class PauseWaiter final : public Watcher {
 public:
  PauseWaiter(Call& call, const Pool* pool, bool all_hosts)
      : Watcher(call.engine.watchers), call_(call), pool_(pool), all_hosts_(all_hosts) {
    watch_turns();
  }

  void on_turn() override {
    std::int64_t running = 0;
    for (const auto& [name, pool] : call_.engine.catalog().pools()) {
      if (pool_ == nullptr || pool_ == &pool)
        running += all_hosts_ ? pool.shared[State::running] : pool.crew.load();
    }
    if (running == 0 && !std::exchange(answered_, true)) call_.answer_when_stored({});
  }
  void on_stop(const Error& error) override { call_.fail(error); }

 private:
  Call& call_;
  const Pool* pool_;
  bool all_hosts_;
  bool answered_ = false;
};

Pool* existing_pool(Call& call, const Fields& params) {
  const std::optional<std::string> name = params.string("pool");
  return name ? &call.engine.pools.require(*name) : nullptr;
}

/// No pool means all that are shared.
void pause_all_hosts(Call& call, const Pool* pool, SharedPool::Pause pause, Then<std::int64_t> then) {
  std::vector<SharedPool*> pools;
  for (const auto& [home, shared] : call.engine.shared.all()) {
    if (pool == nullptr || call.engine.shared.of(*pool) == shared.get()) pools.push_back(shared.get());
  }
  if (pools.empty())
    throw Invalid(pool != nullptr ? cat("all_hosts: pool ", pool->name, " is not shared")
                                  : "all_hosts: no pool is shared");
  SharedPools::on_each(
      pools,
      [pause](SharedPool& each, Then<std::int64_t> done) {
        each.set_pause(pause, counting_nothing(std::move(done)));
      },
      0, std::move(then));
}

void pause(Call& call, const Fields& params, const Host& /*host*/) {
  call.caller.require_admin("pause a pool");
  Pool* pool = existing_pool(call, params);
  const std::optional<Duration> length = params.duration("for");
  const std::optional<WallTime> until = length ? std::optional(wall_now() + *length) : std::nullopt;
  const bool all_hosts = params.flag("all_hosts");
  const auto answer =
      call.then<std::int64_t>([pool, all_hosts, wait = params.flag("wait")](Call& self, std::int64_t) {
        if (!wait || !self.is_open()) return self.answer_when_stored({});
        self.watch<PauseWaiter>(pool, all_hosts);
        self.step_aside();
      });
  if (all_hosts) return pause_all_hosts(call, pool, {true, until}, answer);
  call.engine.pools.pause(pool, until);
  answer(0);
}

void resume(Call& call, const Fields& params, const Host& /*host*/) {
  call.caller.require_admin("resume a pool");
  Pool* pool = existing_pool(call, params);
  if (params.flag("all_hosts"))
    return pause_all_hosts(
        call, pool, {}, call.then<std::int64_t>([](Call& self, std::int64_t) { self.answer(JsonObject()); }));
  call.engine.pools.resume(pool);
  if (const SharedPool* shared = pool != nullptr ? call.engine.shared.of(*pool) : nullptr;
      shared != nullptr && shared->pause_state().holds())
    return call.answer_when_stored(JsonObject().add("notice", call.engine.pools.hindrance(*pool)));
  call.answer_when_stored({});
}

void resize(Call& call, const Fields& params, const Host& /*host*/) {
  call.caller.require_admin("resize a pool");
  const std::string name = params.string("pool").value_or(std::string(default_pool));
  const PoolControl::Size size{params.integer("max_workers", 1, limits::workers),
                               params.integer("min_workers", 0, limits::workers)};
  const Pool* known = call.engine.catalog().find_pool(name);
  if (params.flag("create") && (known == nullptr || !known->exists)) {
    call.engine.pools.create(name, size, false);
  } else {
    call.engine.pools.resize(call.engine.pools.require(name), size);
  }
  call.answer_when_stored({});
}

void stop(Call& call, const Fields& params, const Host& /*host*/) {
  call.caller.require_admin("stop the daemon");
  const StopMode mode = params.choice<StopMode>("mode", stop_mode_names).value_or(StopMode::finish);
  const std::optional<Duration> timeout = params.duration("timeout");
  call.engine.shutdown.when_closed([self = call.shared_from_this()](const Shutdown::Report& report) {
    if (report.failure)
      return self->fail({ErrorKind::store_failed,
                         cat("stopped, but the last outcomes are not stored: ", report.failure->what())});
    self->answer(JsonObject().add("left", report.left));
  });
  call.engine.shutdown.request(mode, timeout);
  call.step_aside();
}

/// Answers a reload once a job that is submitted next would meet the new code, or it is clear that it would
/// not.
class ReloadWaiter final : public Watcher {
 public:
  explicit ReloadWaiter(Call& call)
      : Watcher(call.engine.watchers),
        call_(call),
        patience_(call.engine.loop, [this] { call_.answer(JsonObject().add("replacing", true)); }) {
    watch_turns();
    patience_.after(std::chrono::seconds{10});
  }

  void on_turn() override {
    JsonObject result;
    bool has_old_workers = false;
    for (const auto& [name, pool] : call_.engine.catalog().pools()) {
      if (!pool.exists || !pool.rules.warm) continue;
      if (pool.crew.count(Phase::starting) + pool.crew.count(Phase::leaving) > 0) return;
      if (const std::string problem = call_.engine.dispatcher.problem_of(pool); !problem.empty()) {
        return call_.answer(result.add("problem", cat("in pool ", name, ", ", problem)));
      }
      has_old_workers |= pool.crew.has_older_than(pool.generation);
    }
    call_.answer(result.add_given("replacing", has_old_workers));
  }
  void on_stop(const Error& error) override { call_.fail(error); }

 private:
  Call& call_;
  Timer patience_;
};

void reload(Call& call, const Fields& /*params*/, const Host& host) {
  call.caller.require_admin("reload the config");
  call.engine.shutdown.refuse_if_stopping();
  host.reload();
  call.watch<ReloadWaiter>();
  call.step_aside();
}

void handlers(Call& call, const Fields& /*params*/, const Host& /*host*/) {
  std::vector<JsonObject> shown;
  for (const HandlerSettings& handler : call.engine.settings->handlers) {
    if (handler.kind == HandlerKind::exec && call.caller.role != Role::owner) continue;
    JsonObject& object =
        shown.emplace_back().add("name", handler.name).add("kind", handler_kind_names[raw(handler.kind)]);
    object.add("pool", handler.pool.value_or(std::string(default_pool)))
        .add("params", handler.command ? handler.command->names() : Strings());
    write_policy(object, handler.policy);
  }
  call.answer(JsonObject().add("handlers", shown));
}

void schedules(Call& call, const Fields& /*params*/, const Host& /*host*/) {
  call.caller.require_admin("see the schedules");
  std::vector<JsonObject> shown;
  for (const auto& [name, schedule] : call.engine.settings->schedules) {
    const Schedules::Status status = call.engine.schedules.status(name);
    JsonObject& object = shown.emplace_back()
                             .add("name", name)
                             .add("cron", schedule.cron_text)
                             .add("timezone", schedule.zone_name);
    object.add("handler", schedule.handler).add("last_run", status.last_run).add("last_job", status.last_job);
    object.add("next_run", status.next_run).add_given("skipped", status.skipped);
  }
  call.answer(JsonObject().add("schedules", shown));
}

/// A file that takes its name only when it is whole.
struct Draft : Pinned {
  explicit Draft(const std::string& target) : path(target + ".partial") {
    open_file(path, O_WRONLY | O_CREAT | O_EXCL);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { ::unlink(path.c_str()); }

  std::string path;
};

void copy_on(Call& call, const std::shared_ptr<Draft>& draft, const std::string& target) {
  call.engine.disk.ask<bool>(
      [path = draft->path, target](Store& store) {
        if (!store.back_up(path)) return false;
        if (::renameat2(AT_FDCWD, path.c_str(), AT_FDCWD, target.c_str(), RENAME_NOREPLACE) != 0)
          throw_errno(cat("cannot make ", quote(target)));
        sync_folder(folder_of(target));
        return true;
      },
      call.then<bool>([draft, target](Call& self, bool whole) {
        if (!whole) return copy_on(self, draft, target);
        self.answer(JsonObject());
      }));
}

void backup(Call& call, const Fields& params, const Host& /*host*/) {
  if (call.caller.role != Role::owner)
    throw Error(ErrorKind::forbidden, "only the daemon's user and root may back up the store");
  const std::string path = params.require("path", [](JsonView value) { return value.bytes(); });
  if (!path.starts_with('/') || path.find('\0') != std::string::npos)
    throw Invalid("path: it must be absolute");
  if (exists(path)) throw Invalid(cat("path: ", quote(path), " exists; choose a new name"));
  copy_on(call, std::make_shared<Draft>(path), path);
}

void discover(Call& call, const Fields& /*params*/, const Host& /*host*/) {
  call.answer(JsonView::checked(openrpc_document));
}

}  // namespace

std::vector<Method> daemon_methods() {
  return {
      {"pause", {"pool", "wait", "for", "all_hosts"}, pause},
      {"resume", {"pool", "all_hosts"}, resume},
      {"resize", {"pool", "max_workers", "min_workers", "create"}, resize},
      {"stop", {"mode", "timeout"}, stop},
      {"reload", {}, reload},
      {"handlers", {}, handlers},
      {"schedules", {}, schedules, Method::Sight::reads},
      {"backup", {"path"}, backup},
      {"rpc.discover", {}, discover},
  };
}

}  // namespace poold
