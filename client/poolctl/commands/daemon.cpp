// start, stop, stop-wait, reload and backup.

#include "client/poolctl/commands.hpp"
#include "client/poolctl/values.hpp"
#include "common/paths.hpp"

namespace poold::ctl {
namespace {

int start(Cli& cli) {
  bool paused = false;
  cli.flag("--paused", paused, "Pause all pools before any job starts");
  cli.parse();
  Link link = cli.connect(paused ? Start::asked_paused : Start::asked);
  if (paused && !link.started_the_daemon()) link.call("pause");
  const JsonView status = link.call("status");
  if (status["state"].string() != "running")
    throw Failure(Exit::refused, "the daemon is stopping; start it once that is over");
  if (cli.printed_json(status)) return 0;
  print(cat(link.started_the_daemon() ? "started poold" : "poold is already running", " (pid ",
            status["pid"].text(), paused ? "), paused\n" : ")\n"));
  return 0;
}

void add_timeout(Cli& cli) {
  cli.param("--timeout", "DURATION", "After this long, interrupt the jobs that still run", as_duration);
}

int stop_in_mode(Cli& cli, std::string_view mode) {
  Link link = cli.connect();
  const JsonView result = link.call("stop", cli.params.add("mode", mode));
  if (cli.printed_json(result)) return 0;
  const std::int64_t left = result["left"].integer();
  print(left == 0 ? "stopped\n"
                  : cat("stopped, with ", counted(left, "job"), " unfinished; 'poolctl start' goes on\n"));
  return 0;
}

int stop(Cli& cli) {
  bool now = false;
  cli.flag("--now", now, "Interrupt the jobs that run");
  add_timeout(cli);
  cli.parse();
  return stop_in_mode(cli, now ? "now" : "finish");
}

int stop_wait(Cli& cli) {
  add_timeout(cli);
  cli.parse();
  return stop_in_mode(cli, "wait");
}

int reload(Cli& cli) {
  cli.parse();
  Link link = cli.connect();
  const JsonView result = link.call("reload");
  const bool is_printed = cli.printed_json(result);
  if (result["problem"])
    throw Failure(Exit::refused, "the config is reloaded, but " + result["problem"].string());
  if (!is_printed)
    print(result["replacing"] ? "reloaded; warm workers are still being replaced\n" : "reloaded\n");
  return 0;
}

int backup(Cli& cli) {
  cli.parse(1, 1);
  const std::string path = resolve_path(cli.words.front(), current_folder());
  Link link = cli.connect();
  if (!cli.printed_json(link.call("backup", JsonObject().add("path", Binary{path}))))
    print(cat("wrote ", printable(path), '\n'));
  return 0;
}

}  // namespace

constexpr Command start_command{"start", "Start your own daemon", "[OPTIONS]",
                                "poolctl start\npoolctl start --paused", start};
constexpr Command stop_command{"stop", "Stop the daemon once running jobs end; the queue is kept",
                               "[OPTIONS]", "poolctl stop\npoolctl stop --timeout 1m\npoolctl stop --now",
                               stop};
constexpr Command stop_wait_command{"stop-wait", "Run the queue dry, then stop the daemon", "[OPTIONS]",
                                    "poolctl stop-wait\npoolctl stop-wait --timeout 1h", stop_wait};
constexpr Command reload_command{"reload", "Read the config again, and replace warm workers one by one",
                                 "[OPTIONS]", "poolctl reload", reload};
constexpr Command backup_command{
    "backup", "Have the daemon write a consistent copy of its store", "[OPTIONS] FILE",
    "poolctl backup jobs.db\nTo restore it, put it in an empty state directory as poold.db.", backup};

}  // namespace poold::ctl
