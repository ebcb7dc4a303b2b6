// pause, resume and resize.

#include "client/poolctl/commands.hpp"
#include "client/poolctl/values.hpp"

namespace poold::ctl {
namespace {

int call_on_pool(Cli& cli, std::string_view method, const std::string& outcome) {
  if (!cli.words.empty()) cli.params.add("pool", cli.words.front());
  Link link = cli.connect();
  const JsonView result = link.call(method, cli.params);
  if (cli.printed_json(result)) return 0;
  const bool all_hosts = JsonView(cli.params.text())["all_hosts"].is_true();
  const std::string_view all = all_hosts ? "all shared pools" : "all pools";
  print(cat(cli.words.empty() ? all : "pool " + cli.words.front(), ": ", outcome,
            all_hosts ? " on all hosts\n" : "\n"));
  if (result["notice"]) tell(result["notice"].string());
  return 0;
}

int pause(Cli& cli) {
  bool wait = false;
  cli.flag("--wait", wait, "Return once nothing runs");
  cli.param("--for", "DURATION", "Resume after this long", as_duration);
  bool all_hosts = false;
  cli.flag("--all-hosts", all_hosts, "A shared pool, on every daemon");
  cli.parse(0, 1);
  cli.params.add_given("wait", wait).add_given("all_hosts", all_hosts);
  return call_on_pool(cli, "pause", "paused");
}

int resume(Cli& cli) {
  bool all_hosts = false;
  cli.flag("--all-hosts", all_hosts, "Undo a pause --all-hosts");
  cli.parse(0, 1);
  cli.params.add_given("all_hosts", all_hosts);
  return call_on_pool(cli, "resume", "resumed");
}

int resize(Cli& cli) {
  bool create = false;
  cli.flag("--create", create, "Make the pool if there is none");
  cli.param("--min,--min-workers", "N", "Keep this many workers alive", as_integer);
  cli.parse(2, 2);
  const std::string limit = as_count(cli.words.back());
  cli.params.add("max_workers", JsonView(limit)).add_given("create", create);
  return call_on_pool(cli, "resize", "max_workers = " + limit);
}

}  // namespace

constexpr Command pause_command{
    "pause", "Start no more jobs; those that run go on", "[OPTIONS] [POOL]",
    "poolctl pause\npoolctl pause mail --for 30m\npoolctl pause --wait && ./deploy && poolctl resume", pause};
constexpr Command resume_command{"resume", "Start jobs again", "[OPTIONS] [POOL]",
                                 "poolctl resume\npoolctl resume mail", resume};
constexpr Command resize_command{"resize", "Change how many jobs a pool runs at once", "[OPTIONS] POOL N",
                                 "poolctl resize default 8\npoolctl resize downloads 3 --create", resize};

}  // namespace poold::ctl
