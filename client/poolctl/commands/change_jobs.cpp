// cancel, retry, prioritize and prune: each chooses jobs and prints how many it changed.

#include "client/poolctl/commands.hpp"
#include "client/poolctl/values.hpp"

namespace poold::ctl {
namespace {

int change(Cli& cli, std::string_view method, std::string_view done, std::string_view applies_to) {
  Link link = cli.connect();
  const JsonView result = link.call(method, cli.params);
  if (cli.printed_json(result)) return 0;
  const std::int64_t count = result["count"].integer();
  print(
      cat(done, ' ', counted(count, "job"), count == 0 ? cat(": none of those is ", applies_to) : "", '\n'));
  return 0;
}

int cancel(Cli& cli) {
  parse_job_choice(cli);
  return change(cli, "cancel", "cancelled", "unfinished");
}

int retry(Cli& cli) {
  parse_job_choice(cli);
  return change(cli, "retry", "retrying", "failed or cancelled");
}

int prioritize(Cli& cli) {
  parse_job_choice(cli, 1);
  cli.params.add("priority", JsonView(as_integer(cli.words.front())));
  return change(cli, "prioritize", "changed the priority of", "waiting");
}

int prune(Cli& cli) {
  add_filter_options(cli);
  cli.param("--older-than", "DURATION", "Jobs that finished longer ago than this", as_duration);
  cli.parse();
  return change(cli, "prune", "pruned",
                JsonView(cli.params.text())["older_than"] ? "finished and that old" : "finished");
}

}  // namespace

constexpr Command cancel_command{
    "cancel", "Cancel jobs, waiting or running", "[OPTIONS] [ID...]",
    "poolctl cancel 12\npoolctl cancel 4-9\npoolctl cancel --pool default --state queued", cancel};
constexpr Command retry_command{
    "retry", "Run failed or cancelled jobs again, under the same ids", "[OPTIONS] [ID...]",
    "poolctl retry 12\npoolctl retry --batch map-40\npoolctl retry --state failed", retry};
constexpr Command prioritize_command{
    "prioritize", "Change the priority of waiting jobs; higher starts first", "[OPTIONS] PRIORITY [ID...]",
    "poolctl prioritize 10 12\npoolctl prioritize -1 --batch backfill", prioritize};
constexpr Command prune_command{"prune", "Delete finished jobs and their output", "[OPTIONS]",
                                "poolctl prune\npoolctl prune --state succeeded --older-than 1d", prune};

}  // namespace poold::ctl
