// handlers, schedules and batches: each prints one table.

#include "client/poolctl/commands.hpp"
#include "client/poolctl/job_text.hpp"
#include "client/poolctl/values.hpp"
#include "common/units.hpp"

namespace poold::ctl {
namespace {

using Row = std::vector<Table::Cell>;

int tabulate(Cli& cli, std::string_view method, Table table, Row (*row_of)(JsonView)) {
  cli.parse();
  Link link = cli.connect();
  const JsonView result = link.call(method, cli.params);
  if (cli.printed_json(result)) return 0;
  for (const JsonView item : result[method].items()) table.add(row_of(item));
  table.print();
  return 0;
}

int handlers(Cli& cli) {
  return tabulate(cli, "handlers", Table({"HANDLER", "KIND", "POOL", ">TIMEOUT", ">RETRIES", "ARGS"}),
                  [](JsonView handler) -> Row {
                    Strings params;
                    for (const JsonView name : handler["params"].items()) params.push_back(name.string());
                    const std::string timeout =
                        handler["timeout"] ? format_duration(parse_duration(handler["timeout"].text())) : "";
                    return {text_of(handler["name"]),    text_of(handler["kind"]),
                            text_of(handler["pool"]),    timeout,
                            text_of(handler["retries"]), join(params, ", ")};
                  });
}

int schedules(Cli& cli) {
  return tabulate(cli, "schedules",
                  Table({"SCHEDULE", "CRON", "ZONE", "HANDLER", "LAST RUN", ">JOB", "NEXT RUN", "SKIPPED"}),
                  [](JsonView schedule) -> Row {
                    return {text_of(schedule["name"]),
                            text_of(schedule["cron"]),
                            text_of(schedule["timezone"]),
                            text_of(schedule["handler"]),
                            schedule["last_run"] ? when(schedule["last_run"]) : "never",
                            text_of(schedule["last_job"]),
                            when(schedule["next_run"]),
                            {text_of(schedule["skipped"]), Style::warning}};
                  });
}

int batches(Cli& cli) {
  cli.param("-n,--limit", "N", "The newest N (100)", as_count);
  return tabulate(cli, "batches",
                  Table({"BATCH", ">WAITING", ">RUNNING", ">SUCCEEDED", ">FAILED", ">CANCELLED", "INPUT"}),
                  [](JsonView batch) -> Row {
                    const std::int64_t waiting =
                        batch["scheduled"].integer() + batch["blocked"].integer() + batch["queued"].integer();
                    Row row{text_of(batch["name"]), cat(waiting)};
                    for (const std::string_view state : {"running", "succeeded", "failed", "cancelled"}) {
                      row.emplace_back(batch[state].text(),
                                       batch[state].integer() > 0 ? style_of_state(state) : Style::faint);
                    }
                    row.emplace_back(batch["cut_short"].is_true() ? "cut short"
                                     : batch["open"].is_true()    ? "still coming"
                                                                  : "",
                                     Style::warning);
                    return row;
                  });
}

}  // namespace

constexpr Command handlers_command{"handlers", "List the handlers that jobs can be given to", "[OPTIONS]",
                                   "poolctl handlers", handlers};
constexpr Command schedules_command{"schedules", "List the schedules, with their last and next runs",
                                    "[OPTIONS]", "poolctl schedules", schedules};
constexpr Command batches_command{"batches", "List batches and their counts", "[OPTIONS]",
                                  "poolctl batches\npoolctl batches -n 5 --json", batches};

}  // namespace poold::ctl
