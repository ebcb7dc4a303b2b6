#include "client/poolctl/commands.hpp"
#include "client/poolctl/job_text.hpp"
#include "client/poolctl/values.hpp"
#include "common/units.hpp"

namespace poold::ctl {
namespace {

/// A value of several lines, such as a traceback, keeps them.
void print_field(std::string_view name, std::string_view value, Style style = Style::plain) {
  constexpr std::size_t indent = 14;
  if (value.empty()) return;
  std::string text;
  for (const std::string_view line : split(value.substr(0, value.find_last_not_of('\n') + 1), '\n')) {
    append_all(text, styled(name, Style::faint), std::string(indent - name.size(), ' '),
               styled(printable(line), style), '\n');
    name = {};
  }
  print(text);
}

std::string duration_of(JsonView seconds) {
  return seconds ? format_duration(parse_duration(seconds.text())) : "";
}

std::string output_of(JsonView job) {
  Strings parts;
  for (const std::string_view stream : {"stdout", "stderr"}) {
    if (const JsonView size = job[cat(stream, "_bytes")])
      parts.push_back(cat(format_size(size.integer()), " on ", stream));
  }
  return join(parts, ", ");
}

int run_show(Cli& cli) {
  cli.parse(1, 1);
  const std::int64_t id = parse_id(cli.words.front());
  Link link = cli.connect();
  const JsonView job = link.call("get", JsonObject().add("id", id));
  if (cli.printed_json(job)) return 0;

  const std::string state = job["state"].string();
  const std::string reason = brief_reason(job);
  print_field("job", cat(id));
  print_field("state", reason.empty() ? state : cat(state, " (", reason, ')'), style_of_state(state));
  print_field("waiting", text_of(job["waiting"]), Style::warning);
  print_field("command", printable(command_of(job)));
  if (job["handler"].string() == "exec") print_field("folder", printable(text_of(job["args"]["cwd"])));
  for (const std::string_view name : {"label", "pool", "batch", "priority", "after", "key", "serial",
                                      "retries", "on_interrupt", "attempts"}) {
    print_field(name, printable(text_of(job[name])));
  }
  print_field("timeout", duration_of(job["timeout"]));
  for (const std::string_view name : {"submitted", "due", "started", "finished"})
    print_field(name, when(job[cat(name, "_at")]));
  print_field("run time", run_time(job));
  print_field("cpu time", duration_of(job["cpu_time"]));
  if (job["peak_memory"]) print_field("peak memory", format_size(job["peak_memory"].integer()));
  if (job["peak_memory_below"])
    print_field("peak memory", "at most " + format_size(job["peak_memory_below"].integer()));
  print_field("progress",
              trim(cat(job["progress"] ? cat(static_cast<int>(job["progress"].number() * 100), "% ") : "",
                       text_of(job["message"]))));
  print_field("output", output_of(job));
  if (job["result"]) print_field("result", job["result"].text());
  print_field("error", text_of(job["error"]), Style::bad);
  for (const JsonView attempt : job["history"] ? job["history"].items() : std::vector<JsonView>()) {
    const std::string error = text_of(attempt["error"]);
    print_field("attempt " + text_of(attempt["attempt"]),
                cat(when(attempt["started_at"]), ", ", run_time(attempt), ": ",
                    error.empty() ? "cancelled" : split(trim(error), '\n').back()));
  }
  return 0;
}

}  // namespace

constexpr Command show_command{"show", "Show one job, and why it waits or how it ended", "[OPTIONS] ID",
                               "poolctl show 12\npoolctl show 12 --json | jq .result", run_show};

}  // namespace poold::ctl
