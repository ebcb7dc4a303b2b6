#include "daemon/app/application.hpp"

#include <sys/stat.h>

#include "daemon/app/service_manager.hpp"
#include "daemon/app/state_lock.hpp"
#include "daemon/handlers/orphans.hpp"
#include "daemon/http/web.hpp"
#include "daemon/rpc/server.hpp"
#include "daemon/rpc/socket_file.hpp"
#include "daemon/runtime/engine.hpp"
#include "daemon/shared/stream_pool.hpp"
#include "daemon/store/sqlite_store.hpp"

namespace poold {
namespace {

/// An upgrade replaces the file, which leaves the running one with no name.
bool program_was_replaced() {
  struct stat program{};
  return ::stat("/proc/self/exe", &program) == 0 && program.st_nlink == 0;
}

class Application : Pinned {
 public:
  Application(const CommandLine& line, const SettingsRef& settings, const Workshop::Hook& hook,
              bool shares_process)
      : line_(line),
        lock_(lock_state_dir(settings->state_dir)),
        ledger_(settings->state_dir + "/running"),
        nursery_(loop_, ledger_, shares_process),
        signals_(loop_, {SIGTERM, SIGINT, SIGHUP}, [this](int number) { take_signal(number); }),
        engine_(loop_, settings, ledger_, open_disk_store(cat(settings->state_dir, '/', store_file)),
                open_memory_store()),
        workshop_(engine_, nursery_, hook),
        // Clients can connect from here on, and are answered once the jobs are recovered.
        server_(engine_, listen(*settings),
                {[this] { reload(); }, program_was_replaced, std::bind_front(&Web::dashboard_link, &web_),
                 nursery_.containment()}),
        web_(engine_, std::bind_front(&Server::adopt, &server_)) {
    if (settings->http) web_.listen(*settings->http);
#if POOLD_SHARED
    engine_.shared.set_factory(open_stream_pool);
#endif
    end_orphans(ledger_);
    engine_.start(line.paused);
    // systemd holds the socket, so a new client can wait for the next daemon.
    if (!socket_file_) engine_.shutdown.when_begun([this] { server_.stop_accepting(); });
    engine_.shutdown.when_begun([] { ServiceManager::tell("STOPPING=1"); });
    engine_.shutdown.when_closed([this](const Shutdown::Report& report) { finish(report); });
  }

  int run() {
    const ServiceManager manager(engine_);
    log::info("poold " POOLD_VERSION " listens on ", engine_.settings->socket);
    ServiceManager::tell("READY=1");
    if (const Fd ready(line_.ready_fd); ready) std::ignore = write_all(ready.get(), "ready\n");
    loop_.run();
    return status_;
  }

 private:
  Fd listen(const Settings& settings) {
    Fd passed = activated_socket();
    return passed ? std::move(passed) : socket_file_.emplace(settings).take_listener();
  }

  void take_signal(int number) {
    if (number != SIGHUP) return engine_.shutdown.signal();
    try {
      if (!engine_.shutdown.has_begun()) reload();
    } catch (const Invalid& problem) {
      log::error(problem.what());
    }
  }

  void reload() {
    try {
      auto next = std::make_shared<const Settings>(load_settings(line_.sources));
      check_reloadable(*engine_.settings, *next);
      if (socket_file_) socket_file_->apply(*next);
      if (!engine_.settings->http && next->http) web_.listen(*next->http);
      engine_.reconfigure(std::move(next));
    } catch (const std::runtime_error& problem) {
      throw Invalid(cat(problem.what(), "; the old config stays in force"));
    }
    log::info("reloaded the config");
  }

  /// Before anyone who asked for the stop is answered, so that they can start the next daemon at once.
  void finish(const Shutdown::Report& report) {
    server_.stop_accepting();
    socket_file_.reset();
    web_.stop_accepting();
    lock_ = Fd();
    if (report.failure) log::error("the last outcomes are not stored, so those jobs count as interrupted");
    status_ = report.failure ? 1 : 0;
    server_.finish([this, abandoned = report.abandoned] {
      log::info("stopped");
      loop_.stop();
      if (!abandoned) return;
      log::flush();
      std::_Exit(status_);
    });
  }

  const CommandLine& line_;
  Fd lock_;
  Loop loop_;
  Ledger ledger_;
  Nursery nursery_;
  Signals signals_;
  Engine engine_;
  Workshop workshop_;
  std::optional<SocketFile> socket_file_;
  Server server_;
  Web web_;
  int status_ = 0;
};

}  // namespace

int serve(const CommandLine& line, Settings settings, const Workshop::Hook& hook, bool shares_process) {
  // A reader that has gone, or a file past `ulimit -f`, is an error to handle, not a reason to die.
  for (const int number : {SIGPIPE, SIGXFSZ}) std::ignore = std::signal(number, SIG_IGN);
  log::configure(settings.log_level, settings.log_format);
  return std::make_unique<Application>(line, std::make_shared<const Settings>(std::move(settings)), hook,
                                       shares_process)
      ->run();
}

}  // namespace poold
