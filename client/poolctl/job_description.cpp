// One job, a field a line.

#include "client/poolctl/job_text.hpp"
#include "client/poolctl/terminal.hpp"
#include "common/units.hpp"

namespace poold::ctl {
namespace {

/// A value of several lines, such as a traceback, keeps them.
std::string field_text(std::string_view name, std::string_view value, Style style, std::size_t width) {
  constexpr std::size_t indent = 14;
  std::string text;
  for (const std::string_view line : split(value.substr(0, value.find_last_not_of('\n') + 1), '\n')) {
    append_all(text, styled(name, Style::faint), std::string(indent - name.size(), ' '),
               styled(fitted(printable(line), std::max(width, indent + 1) - indent), style), '\n');
    name = {};
  }
  return text;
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

}  // namespace

std::string description_of(JsonView job, std::size_t width) {
  std::string text;
  const auto field = [&](std::string_view name, std::string_view value, Style style = Style::plain) {
    if (!value.empty()) text += field_text(name, value, style, width);
  };
  const std::string state = job["state"].string();
  const std::string reason = brief_reason(job);
  field("job", text_of(job["id"]));
  field("state", reason.empty() ? state : cat(state, " (", reason, ')'), style_of_state(state));
  field("waiting", text_of(job["waiting"]), Style::warning);
  field("command", printable(command_of(job)));
  if (job["handler"].string() == "exec") field("folder", printable(text_of(job["args"]["cwd"])));
  for (const std::string_view name : {"label", "pool", "host", "batch", "priority", "after", "key", "serial",
                                      "retries", "on_interrupt", "attempts"}) {
    field(name, printable(text_of(job[name])));
  }
  field("timeout", duration_of(job["timeout"]));
  for (const std::string_view name : {"submitted", "due", "started", "finished"})
    field(name, when(job[cat(name, "_at")]));
  field("run time", run_time(job));
  field("cpu time", duration_of(job["cpu_time"]));
  if (job["peak_memory"]) field("peak memory", format_size(job["peak_memory"].integer()));
  if (job["peak_memory_below"])
    field("peak memory", "at most " + format_size(job["peak_memory_below"].integer()));
  field("progress",
        trim(cat(job["progress"] ? cat(static_cast<int>(job["progress"].number() * 100), "% ") : "",
                 text_of(job["message"]))));
  field("output", output_of(job));
  if (job["result"]) field("result", job["result"].text());
  field("error", text_of(job["error"]), Style::bad);
  for (const JsonView attempt : job["history"] ? job["history"].items() : std::vector<JsonView>()) {
    const std::string error = last_line_of(attempt["error"]);
    field("attempt " + text_of(attempt["attempt"]), cat(when(attempt["started_at"]), ", ", run_time(attempt),
                                                        ": ", error.empty() ? "cancelled" : error));
  }
  return text;
}

}  // namespace poold::ctl
