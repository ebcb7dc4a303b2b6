#include "client/poolctl/commands.hpp"
#include "client/poolctl/job_text.hpp"
#include "client/poolctl/values.hpp"
#include "proto/fields.hpp"

namespace poold::ctl {
namespace {

std::string line_of(JsonView event) {
  const auto members = event.members();
  const Fields fields(members);
  const std::string type = fields["type"].string();
  const std::string state = fields["state"].string();
  const JsonView subject = fields[type == "job" ? "id" : type == "worker" ? "slot" : "pool"];
  std::string line = cat(local_time(parse_time(fields["at"].string())), ' ', type, ' ', text_of(subject), ' ',
                         styled(state, style_of_state(state)));
  for (const std::string_view name :
       {"reason", "handler", "pool", "batch", "attempts", "min_workers", "max_workers"}) {
    const JsonView value = fields[name];
    if (value && name != type) append_all(line, ' ', name, '=', printable(text_of(value)));
  }
  return line;
}

/// "a,b" as a list.
std::string as_list(const std::string& text) {
  return to_json(split(text, ','));
}

int run_events(Cli& cli) {
  cli.param("--type", "TYPES", "job, worker or pool; several with commas", as_list);
  cli.param("--state", "STATES", "Jobs that enter these states", as_list);
  cli.param("--pool", "NAME", "Of this pool", as_text);
  cli.param("--handler", "NAME", "Jobs of this handler", as_text);
  cli.param("--batch", "NAME", "Jobs in this batch", as_text);
  cli.parse(0, any_number);
  if (!cli.words.empty()) cli.params.add("ids", JsonView(as_ids(join(cli.words, ","))));
  Link link = cli.connect();
  link.call("subscribe", cli.params);
  for (std::string lines;;) {
    const Link::Event event = link.next();
    if (event.method == R"("event")") {
      append_all(lines, cli.json ? std::string(event.body.text()) : line_of(event.body), '\n');
    } else if (const std::int64_t count = event.body["count"].integer(); cli.json) {
      append_all(lines, JsonObject().add("type", "missed").add("count", count).text(), '\n');
    } else {
      append_all(lines, "missed ", counted(count, "event"), '\n');
    }
    if (!link.has_message()) print(std::exchange(lines, {}));
  }
}

int run_dashboard(Cli& cli) {
  bool renew = false;
  cli.flag("--renew", renew, "Make a new token, so that your earlier link stops working");
  cli.parse();
  Link link = cli.connect();
  const JsonView result = link.call("dashboard", JsonObject().add_given("renew", renew));
  if (!cli.printed_json(result)) print(printable(result["url"].string()) + '\n');
  return 0;
}

}  // namespace

constexpr Command events_command{
    "events", "Print changes to jobs, workers and pools as they happen", "[OPTIONS] [ID...]",
    "poolctl events\npoolctl events --state failed,cancelled\npoolctl events --type worker --pool app --json",
    run_events};
constexpr Command dashboard_command{"dashboard", "Print your secret link to the dashboard", "[OPTIONS]",
                                    "poolctl dashboard\nxdg-open \"$(poolctl dashboard)\"", run_dashboard};

}  // namespace poold::ctl
