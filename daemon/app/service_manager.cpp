#include "daemon/app/service_manager.hpp"

#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "common/paths.hpp"
#include "daemon/runtime/engine.hpp"

namespace poold {

Fd activated_socket() {
  const int count = sd_listen_fds(0);
  if (count <= 0) return {};
  if (count > 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, nullptr, 0) <= 0) {
    throw std::runtime_error("the socket unit must have exactly one ListenStream, which is a path");
  }
  return Fd(SD_LISTEN_FDS_START);
}

ServiceManager::ServiceManager(Engine& engine)
    : Watcher(engine.watchers),
      engine_(engine),
      report_timer_(engine.loop, [this] { report(); }),
      watchdog_timer_(engine.loop, [this] { feed_watchdog(); }) {
  if (!variable("NOTIFY_SOCKET")) return;
  watch_turns();
  report();
  if (std::uint64_t micros = 0; sd_watchdog_enabled(0, &micros) > 0) {
    watchdog_interval_ = Duration{static_cast<std::int64_t>(micros / 3)};
    feed_watchdog();
  }
}

void ServiceManager::tell(const std::string& state) {
  sd_notify(0, state.c_str());
}

void ServiceManager::on_turn() {
  if (!report_timer_.is_set()) report_timer_.after(std::chrono::seconds{1});
}

void ServiceManager::report() {
  Tally all;
  for (const auto& [name, pool] : engine_.catalog().pools()) all.add(pool.all_jobs(), +1);
  const std::optional<Error>& failure = engine_.disk.failure();
  tell(cat("STATUS=", all[State::running], " running, ", all.waiting(), " waiting, ", all[State::succeeded],
           " succeeded, ", all[State::failed], " failed", failure ? "; " + printable(failure->what()) : ""));
}

void ServiceManager::feed_watchdog() {
  tell("WATCHDOG=1");
  watchdog_timer_.after(watchdog_interval_);
}

}  // namespace poold
