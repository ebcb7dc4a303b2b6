#include "client/poolctl/commands.hpp"
#include "client/poolctl/job_text.hpp"
#include "client/poolctl/values.hpp"

namespace poold::ctl {
namespace {

int run_show(Cli& cli) {
  cli.parse(1, 1);
  const std::string id = as_id(cli.words.front());
  Link link = cli.connect();
  const JsonView job = link.call("get", JsonObject().add("id", JsonView(id)));
  if (cli.printed_json(job)) return 0;

  print(description_of(job));
  return 0;
}

}  // namespace

constexpr Command show_command{"show", "Show one job, and why it waits or how it ended", "[OPTIONS] ID",
                               "poolctl show 12\npoolctl show 12 --json | jq .result", run_show};

}  // namespace poold::ctl
