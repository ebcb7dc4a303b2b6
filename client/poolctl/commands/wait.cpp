#include "client/poolctl/commands.hpp"
#include "client/poolctl/progress.hpp"
#include "client/poolctl/values.hpp"

namespace poold::ctl {
namespace {

int run_wait(Cli& cli) {
  cli.param("--batch", "NAME", "For this batch", as_text);
  cli.param("--pool", "NAME", "For your jobs in this pool", as_text);
  cli.param("--timeout", "DURATION", "Give up after this long, with status 124", as_duration);
  cli.parse(0, any_number);
  const std::string ids = join(cli.words, ",");
  // To skip the gaps would also skip a failed job that has been pruned.
  if (has_shared_range(ids))
    cli.refuse("a shared pool's ids have gaps, so wait takes no range of them; list them, or use --batch");
  if (!cli.words.empty()) cli.params.add("ids", JsonView(as_ids(ids)));

  Link link = cli.connect();
  Progress progress;
  const JsonView result = link.call("wait", cli.params.add("progress", true), [&](const Link::Event& event) {
    progress.notice(event.body["notice"]);
    if (!event.body["unfinished"]) return;
    const Counts counts = Counts::from(event.body);
    progress.show(counts, counts.ended() + event.body["unfinished"].integer(), false);
  });
  progress.clear();
  const Counts counts = Counts::from(result);
  const bool cut_short = result["cut_short"].is_true();
  if (!cli.printed_json(result)) print(cat(counts.text(), '\n'));
  if (cut_short) tell("the batch's input was cut short, so some of its jobs were never submitted");
  if (counts.failed > 0 && !cli.json) tell("'poolctl list --state failed' shows the failures");
  return raw(cut_short || counts.succeeded != counts.ended() ? Exit::job_failed : Exit::success);
}

}  // namespace

constexpr Command wait_command{
    "wait", "Wait for some jobs, or for all of yours; exit 1 unless all succeeded", "[OPTIONS] [ID...]",
    "poolctl wait\npoolctl wait 4-9 12 --timeout 5m\npoolctl wait --batch nightly && echo done", run_wait};

}  // namespace poold::ctl
