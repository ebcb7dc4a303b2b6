#include "client/poolctl/top/view.hpp"

#include <cmath>

#include "client/poolctl/job_text.hpp"
#include "client/poolctl/terminal.hpp"
#include "common/units.hpp"

namespace poold::ctl {
namespace {

/// "0.5", "12", "3.4k", "1.2M".
std::string compact(double number) {
  const std::string_view unit = number >= 999'500 ? "M" : number >= 9'999.5 ? "k" : "";
  const double scaled = number / (unit == "M" ? 1e6 : unit == "k" ? 1e3 : 1);
  const std::int64_t tenths = std::llround(scaled * 10);
  return scaled < 100 && tenths % 10 != 0 ? cat(tenths / 10, '.', tenths % 10, unit)
                                          : cat(std::llround(scaled), unit);
}

std::string span_of(JsonView seconds) {
  return seconds ? format_duration(Duration{std::llround(seconds.number() * 1e6)}) : "-";
}

std::string sparkline(JsonView history, std::size_t width) {
  constexpr auto bars = std::to_array<std::string_view>({"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"});
  const std::vector<JsonView> succeeded = history["succeeded"].items();
  const std::vector<JsonView> failed = history["failed"].items();
  std::vector<std::int64_t> ended;
  for (std::size_t i = succeeded.size() - std::min(width, succeeded.size()); i < succeeded.size(); ++i)
    ended.push_back(succeeded[i].integer() + failed[i].integer());
  const std::int64_t peak = std::max<std::int64_t>(std::ranges::max(ended), 1);
  std::string line;
  for (const std::int64_t count : ended)
    line += bars[static_cast<std::size_t>((count * 7 + peak - 1) / peak)];
  return line;
}

Table::Cell outlook(JsonView pool, JsonView stats) {
  if (pool["problem"]) return {"stuck", Style::bad};
  if (pool["paused"].is_true()) return {"paused", Style::warning};
  if (stats["time_to_empty"]) return span_of(stats["time_to_empty"]);
  const bool is_behind = stats["oldest_queued"] && stats["oldest_queued"].number() > 1;
  return is_behind ? Table::Cell("behind", Style::warning) : Table::Cell("-", Style::plain);
}

std::string progress_of(JsonView job) {
  constexpr int width = 8;
  std::string text;
  if (job["progress"]) {
    const double fraction = job["progress"].number();
    for (int cell = 0; cell < width; ++cell) text += cell < std::lround(fraction * width) ? "█" : "░";
    append_all(text, ' ', static_cast<int>(fraction * 100), "% ");
  }
  return std::string(trim(text + text_of(job["message"]).substr(0, 200)));
}

class Overview {
 public:
  Overview(const Snapshot& snapshot, const Choice& chosen, Screen::Size size)
      : status_(snapshot.status), stats_(snapshot.stats), chosen_(chosen), size_(size) {
    line(cat("poold ", status_["version"].string(), " is ", status_["state"].string(), " (pid ",
             status_["pid"].text(), ')'),
         Style::bold);
    if (status_["problem"]) line(status_["problem"].string(), Style::bad);
    add_pools();
    add_failing_handlers();

    std::vector<JsonView> running = JsonView(snapshot.running)["jobs"].items();
    std::ranges::sort(running, {},
                      [](JsonView job) { return std::pair(job["started_at"].text(), job["id"].text()); });
    std::vector<JsonView> failed = JsonView(snapshot.failed)["jobs"].items();
    std::ranges::sort(failed, std::greater(),
                      [](JsonView job) { return std::pair(job["finished_at"].text(), job["id"].text()); });
    // Each list has a blank line, a heading and its titles. What one does not need goes to the other.
    const std::size_t used = static_cast<std::size_t>(std::ranges::count(view.text, '\n')) + 6;
    const std::size_t room = size.rows - std::min(size.rows, used);
    running.resize(std::min(running.size(), room - std::min(failed.size(), room / 2)));
    failed.resize(std::min(failed.size(), room - running.size()));
    is_partial_ = static_cast<bool>(JsonView(snapshot.running)["problem"]);
    add_running(running);
    add_failures(failed);
  }

  View view;

 private:
  void line(std::string_view text, Style style) {
    append_all(view.text, styled(fitted(printable(text), size_.columns), style), '\n');
  }

  Table::Cell marker(Choice choice) {
    view.choices.push_back(std::move(choice));
    return {view.choices.back() == chosen_ ? ">" : " ", Style::bold};
  }

  Table::Cell marker(JsonView job) {
    return marker(Choice{job["pool"].string(), std::string(job["id"].text()), job["handler"].string()});
  }

  /// On a short screen, those with the most to do.
  [[nodiscard]] std::vector<JsonView::Member> shown_pools() const {
    std::vector<JsonView::Member> pools = status_["pools"].members();
    std::erase_if(pools, [&](const JsonView::Member& pool) { return !stats_["pools"][pool.name.string()]; });
    if (const std::size_t most = std::max<std::size_t>(size_.rows / 2, 1); pools.size() > most) {
      std::ranges::sort(pools, {}, [](const JsonView::Member& pool) {
        return std::pair(-pool.value["queued"].integer() - pool.value["running"].integer(), pool.name.text());
      });
      pools.resize(most);
    }
    return pools;
  }

  void add_pools() {
    constexpr std::size_t other_columns = 76;
    Table table({"", "POOL", ">BUSY", ">QUEUED", ">OLDEST", ">JOBS/S", "", ">WAIT", ">RUN", ">EMPTY IN"});
    const std::vector<JsonView::Member> pools = shown_pools();
    for (const auto& [name, pool] : pools) {
      const JsonView stats = stats_["pools"][name.string()];
      table.add({marker(Choice{name.string()}),
                 name.string(),
                 cat(pool["workers"].integer() - pool["idle"].integer(), '/', pool["limit"].text()),
                 compact(pool["queued"].number()),
                 span_of(stats["oldest_queued"]),
                 compact(stats["rate"].number()),
                 {sparkline(stats["history"], std::max(size_.columns, other_columns + 6) - other_columns),
                  Style::busy},
                 span_of(stats["wait"]),
                 span_of(stats["run"]),
                 outlook(pool, stats)});
    }
    view.text += '\n' + table.text(size_.columns);
    if (const std::size_t all = stats_["pools"].members().size(); all > pools.size())
      line(cat("   and ", counted(static_cast<std::int64_t>(all - pools.size()), "quieter pool")),
           Style::faint);
    for (const auto& [name, pool] : pools) {
      if (pool["shared"])
        line(cat(name.string(), ": shared; ", pool["running_here"].text(), " of its ", pool["running"].text(),
                 " running jobs here", pool["paused_all_hosts"] ? "; paused on all hosts" : ""),
             Style::faint);
      if (pool["problem"]) line(cat(name.string(), ": ", pool["problem"].string()), Style::bad);
      if (pool["notice"]) line(cat(name.string(), ": ", pool["notice"].string()), Style::warning);
    }
  }

  /// A handler whose jobs still have retries left is in no list of failures.
  void add_failing_handlers() {
    std::multimap<std::int64_t, std::string, std::greater<>> failing;
    for (const auto& pool : stats_["pools"].members()) {
      for (const auto& [name, counts] : pool.value["handlers"].members()) {
        if (const std::int64_t failures = counts["failed_attempts"].integer(); failures > 0)
          failing.emplace(
              failures, cat(name.string(), ' ', failures, " of ", failures + counts["succeeded"].integer()));
      }
    }
    Strings parts;
    for (const auto& entry : failing) parts.push_back(entry.second);
    if (!parts.empty()) line("Failed attempts: " + join(parts, ", "), Style::bad);
  }

  void add_running(const std::vector<JsonView>& jobs) {
    std::int64_t total = 0;
    for (const auto& pool : status_["pools"].members()) total += pool.value["running"].integer();
    Table table({"", ">ID", "POOL", ">TIME", "PROGRESS", "COMMAND"});
    for (const JsonView job : jobs)
      table.add({marker(job), text_of(job["id"]),
                 job["pool"].string() + (job["host"] ? " on " + job["host"].string() : ""), run_time(job),
                 progress_of(job), command_of(job).substr(0, 300)});
    add_list(cat("Running, longest first (", total, ')'), table, jobs.empty());
  }

  void add_failures(const std::vector<JsonView>& jobs) {
    Table table({"", ">ID", "HANDLER", ">AGO", "REASON", "ERROR OR COMMAND"});
    for (const JsonView job : jobs) {
      const Duration ago =
          std::chrono::floor<std::chrono::seconds>(wall_now() - parse_time(job["finished_at"].string()));
      const std::string error =
          job["handler"].string() == "exec" ? command_of(job) : last_line_of(job["error"]);
      table.add({marker(job),
                 text_of(job["id"]),
                 job["handler"].string(),
                 format_duration(ago),
                 {brief_reason(job), Style::bad},
                 error.substr(0, 300)});
    }
    add_list("Latest failures", table, jobs.empty());
  }

  void add_list(std::string_view heading, const Table& table, bool is_empty) {
    view.text += '\n';
    line(heading, Style::bold);
    const std::string_view none = is_partial_ ? "   none in the pools that can be reached" : "   none";
    view.text += is_empty ? styled(none, Style::faint) + '\n' : table.text(size_.columns);
  }

  JsonView status_;
  JsonView stats_;
  const Choice& chosen_;
  Screen::Size size_;
  bool is_partial_ = false;
};

}  // namespace

View overview_of(const Snapshot& snapshot, const Choice& chosen, Screen::Size size) {
  return Overview(snapshot, chosen, size).view;
}

std::string details_of(JsonView job, const std::array<std::string, 2>& output, Screen::Size size) {
  const std::string description = description_of(job, size.columns);
  std::vector<std::string_view> lines = split(trim(description), '\n');
  // The end of a long traceback says the most.
  if (const auto most = static_cast<std::ptrdiff_t>(std::max<std::size_t>(size.rows * 2 / 3, 6));
      std::ssize(lines) > most)
    lines.erase(lines.begin() + 4, lines.end() - (most - 4));
  std::string text;
  for (const std::string_view line : lines) append_all(text, line, '\n');

  const auto streams = static_cast<std::size_t>(
      std::ranges::count_if(output, [](const auto& bytes) { return !bytes.empty(); }));
  for (const std::string& bytes : output) {
    const std::size_t room = streams == 0 ? 0 : (size.rows - std::min(size.rows, lines.size())) / streams;
    if (bytes.empty() || room < 3) continue;
    append_all(text, '\n', styled(&bytes == output.data() ? "stdout" : "stderr", Style::bold), '\n');
    const std::vector<std::string_view> all =
        split(std::string_view(bytes).substr(0, bytes.find_last_not_of('\n') + 1), '\n');
    for (const std::string_view line : std::span(all).last(std::min(all.size(), room - 2)))
      append_all(text, fitted(printable(line), size.columns), '\n');
  }
  return text;
}

}  // namespace poold::ctl
