#include "client/poolctl/commands.hpp"
#include "client/poolctl/job_text.hpp"
#include "client/poolctl/values.hpp"

namespace poold::ctl {
namespace {

void follow_all_attempts(Link& link, JsonView id, const Strings& streams) {
  for (std::optional<std::int64_t> attempt;;) {
    const std::int64_t last = print_logs(link, id, attempt, true, streams);
    const JsonView job = link.call("get", JsonObject().add("id", id));
    if (last == 0 || (job["finished_at"] && job["attempts"].integer() <= last)) return;
    attempt = last + 1;
  }
}

int run_logs(Cli& cli) {
  bool follow = false;
  Strings streams{"stdout", "stderr"};
  std::optional<std::int64_t> attempt;
  cli.flag("-f,--follow", follow, "Go on until the job ends");
  cli.option("--stream", "NAME", "Only stdout or only stderr", [&](const std::string& name) {
    choose(name, std::to_array<std::string_view>({"stdout", "stderr"}));
    streams = {name};
  });
  cli.option("--attempt", "N", "That attempt's, rather than the last one's",
             [&](const std::string& text) { attempt = parse_integer(as_count(text)); });
  cli.param("--batch", "NAME", "The output of each job in this batch, in order", as_text);
  cli.parse(0, 1);
  const bool of_batch = static_cast<bool>(JsonView(cli.params.text())["batch"]);
  if (of_batch != cli.words.empty()) cli.refuse("give a job's id, or --batch");
  if (cli.json && (of_batch || follow)) cli.refuse("--json prints one piece of one job's output");

  Strings ids;
  if (!of_batch) ids.push_back(as_id(cli.words.front()));
  Link link = cli.connect();
  if (cli.json)
    return cli.printed_json(link.call("logs", JsonObject()
                                                  .add("id", JsonView(ids.front()))
                                                  .add("stream", streams.front())
                                                  .add_given("attempt", attempt)))
               ? 0
               : 1;
  if (of_batch) {
    link.call("batches", cli.params);  // Refuses a name that is no batch's.
    each_page(link, cli.params, [&](const std::vector<JsonView>& jobs) {
      for (const JsonView job : jobs) {
        if (!job["finished_at"] || job["stdout_bytes"] || job["stderr_bytes"] || job["reason"])
          ids.emplace_back(job["id"].text());
      }
    });
  }
  for (const std::string& text : ids) {
    const JsonView id(text);
    if (follow && !attempt) {
      follow_all_attempts(link, id, streams);
    } else {
      print_logs(link, id, attempt, follow, streams);
    }
  }
  return 0;
}

}  // namespace

constexpr Command logs_command{
    "logs", "Print a job's output, stdout to stdout and stderr to stderr",
    "[OPTIONS] ID\n[OPTIONS] --batch NAME",
    "poolctl logs -f 12\npoolctl logs 12 --attempt 1 --stream stderr\npoolctl logs --batch map-40", run_logs};

}  // namespace poold::ctl
