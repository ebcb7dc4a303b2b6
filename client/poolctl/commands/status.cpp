#include "client/poolctl/commands.hpp"
#include "client/poolctl/job_text.hpp"

namespace poold::ctl {
namespace {

std::string notes_on(JsonView pool) {
  Strings notes;
  if (pool["paused"].is_true())
    notes.push_back(pool["paused_until"] ? "paused until " + when(pool["paused_until"]) : "paused");
  if (pool["paused_all_hosts"]) notes.back() += " on all hosts";
  if (pool["shared"]) notes.push_back(cat("shared, ", pool["running_here"].text(), " running here"));
  if (pool["set_aside"]) notes.push_back(counted(pool["set_aside"].integer(), "message") + " set aside");
  if (pool["problem"]) notes.emplace_back("stuck");
  if (pool["limit"].text() != pool["max_workers"].text())
    notes.push_back("limit now " + text_of(pool["limit"]));
  if (!pool["durable"].is_true()) notes.emplace_back("not durable");
  return join(notes, ", ");
}

int run_status(Cli& cli) {
  cli.parse();
  Link link = cli.connect();
  const JsonView status = link.call("status");
  if (cli.printed_json(status)) return 0;

  Table table({"POOL", ">WORKERS", ">RUNNING", ">QUEUED", ">SCHEDULED", ">BLOCKED", ">SUCCEEDED", ">FAILED",
               ">CANCELLED", ""});
  std::string problems = status["problem"] ? status["problem"].string() + '\n' : "";
  if (status["outdated"]) problems += "a newer version is installed; restart the daemon to use it\n";
  for (const auto& [name, pool] : status["pools"].members()) {
    const auto count = [counts = pool](std::string_view state, bool always) -> Table::Cell {
      const std::string text = text_of(counts[state]);
      return text == "0" ? Table::Cell(always ? text : "", Style::faint)
                         : Table::Cell(text, style_of_state(state));
    };
    table.add({name.string(),
               cat(pool["workers"].text(), '/', pool["max_workers"].text()),
               count("running", true),
               count("queued", true),
               count("scheduled", false),
               count("blocked", false),
               count("succeeded", true),
               count("failed", true),
               count("cancelled", false),
               {notes_on(pool), Style::warning}});
    for (const JsonView text : {pool["problem"], pool["notice"]}) {
      if (text) append_all(problems, name.string(), ": ", text.string(), '\n');
    }
  }
  print(cat("poold ", status["version"].string(), " is ", status["state"].string(), " (pid ",
            status["pid"].text(), ", containment: ", status["containment"].string(), ")\n\n"));
  table.print();
  if (problems.empty()) return 0;
  print("\n");
  for (const std::string_view line : split(trim(problems), '\n'))
    print(cat(styled(printable(line), Style::bad), '\n'));
  return 0;
}

}  // namespace

constexpr Command status_command{"status", "Show the daemon and its pools", "[OPTIONS]",
                                 "poolctl status\npoolctl status --json | jq .pools.default.queued",
                                 run_status};

}  // namespace poold::ctl
