#include "client/poolctl/commands.hpp"
#include "client/poolctl/job_text.hpp"
#include "client/poolctl/values.hpp"
#include "common/units.hpp"
#include "proto/fields.hpp"

namespace poold::ctl {
namespace {

void add_rows(Table& table, const std::vector<JsonView>& jobs) {
  constexpr std::size_t longest_command = 500;
  for (const JsonView job : jobs) {
    const auto members = job.members();
    const Fields fields(members);
    const std::string state = fields["state"].string();
    std::string detail = state == "failed" ? brief_reason(job) : "";
    if (state == "running" && fields["progress"])
      detail = cat(static_cast<int>(fields["progress"].number() * 100), '%');
    const Duration age =
        std::chrono::floor<std::chrono::seconds>(wall_now() - parse_time(fields["submitted_at"].string()));
    table.add({text_of(fields["id"]),
               {detail.empty() ? state : cat(state, " (", detail, ')'), style_of_state(state)},
               fields["pool"].string(),
               format_duration(age),
               run_time(job),
               text_of(fields["label"]),
               command_of(job).substr(0, longest_command)});
  }
}

int run_list(Cli& cli) {
  bool all = false;
  add_filter_options(cli);
  cli.param("-n,--limit", "N", "At most N jobs (100)", as_count);
  cli.param("--after", "ID", "Those after this id, rather than the newest",
            [](const std::string& text) { return text == "0" ? text : as_id(text); });
  cli.flag("-a,--all", all, "Every job");
  cli.parse();
  if (all && JsonView(cli.params.text())["limit"]) cli.refuse("give --all or --limit, not both");

  Link link = cli.connect();
  Table table({">ID", "STATE", "POOL", ">AGE", ">TIME", "LABEL", "COMMAND"});
  if (all) {
    bool has_printed = false;
    if (cli.json) print(R"({"jobs":[)");
    each_page(link, cli.params, [&](const std::vector<JsonView>& jobs) {
      if (!cli.json) return add_rows(table, jobs);
      std::string text;
      for (const JsonView job : jobs)
        append_all(text, std::exchange(has_printed, true) ? "," : "", job.text());
      print(text);
    });
    print(cli.json ? "],\"next\":null}\n" : table.text(terminal_width(STDOUT_FILENO)));
    return 0;
  }

  // A person wants the latest jobs; a program pages from the first, as the protocol does.
  const JsonView page =
      link.call("list", cli.params.add_given("newest", !cli.json && !JsonView(cli.params.text())["after"]));
  if (cli.printed_json(page)) return 0;
  add_rows(table, page["jobs"].items());
  table.print();
  if (page["problem"]) tell(page["problem"].string() + "; its jobs are left out");
  if (page["older"] || page["next"])
    tell(cat("there are ", page["older"] ? "older" : "more", " jobs; --all lists them"));
  return 0;
}

}  // namespace

constexpr Command list_command{
    "list", "List jobs", "[OPTIONS]",
    "poolctl list\npoolctl list --state failed\npoolctl list --all --batch nightly --json", run_list};

}  // namespace poold::ctl
