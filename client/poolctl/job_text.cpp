#include "client/poolctl/job_text.hpp"

#include <ctime>
#include <map>

#include "client/poolctl/terminal.hpp"
#include "common/shell.hpp"
#include "common/units.hpp"
#include "proto/limits.hpp"

namespace poold::ctl {

std::string text_of(JsonView value) {
  if (value.is_string() || value["base64"]) return value.bytes();
  return value ? std::string(value.text()) : "";
}

std::string local_time(WallTime time) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm fields{};
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%F %T", ::localtime_r(&seconds, &fields)));
  return text;
}

std::string when(JsonView time) {
  if (!time) return {};
  const WallTime moment = parse_time(time.string());
  const std::string text = local_time(moment);
  const Duration ahead = std::chrono::round<std::chrono::seconds>(moment - wall_now());
  return ahead > Duration::zero() ? cat(text, " (in ", format_duration(ahead), ')')
                                  : cat(text, " (", format_duration(-ahead), " ago)");
}

std::string run_time(JsonView job) {
  const JsonView started = job["started_at"];
  const JsonView finished = job["finished_at"];
  return started ? format_duration((finished ? parse_time(finished.string()) : wall_now()) -
                                   parse_time(started.string()))
                 : "";
}

std::string command_of(JsonView job) {
  const std::string handler = job["handler"].string();
  const JsonView args = job["args"];
  if (job["args_start"]) return cat(handler, ' ', job["args_start"].string(), "…");
  if (handler != "exec") return args ? cat(handler, ' ', args.text()) : handler;
  Strings words;
  for (const JsonView word : args["argv"].items()) words.push_back(shell_quote(word.bytes()));
  return join(words, " ");
}

std::string brief_reason(JsonView job) {
  const std::string reason = text_of(job["reason"]);
  if (reason == "exit") return "exit " + text_of(job["exit_code"]);
  return reason == "signal" ? "signal " + text_of(job["signal"]) : reason;
}

std::string last_line_of(JsonView error) {
  const std::string text = text_of(error);
  return std::string(split(trim(text), '\n').back());
}

bool tell_of_cut(JsonView output) {
  if (!output["id"].is_string() || !output["cut"]) return false;
  tell(cat("the first ", format_size(output["cut"].integer()), " of the ", output["stream"].string(),
           " of job ", text_of(output["id"]), " is missing: a shared pool keeps only the end"));
  return output["stream"].string() == "stdout";
}

std::int64_t print_logs(Link& link, JsonView id, std::optional<std::int64_t> attempt, bool follow,
                        const Strings& streams) {
  std::map<Link::RequestId, std::string> asked;
  const auto ask = [&](const std::string& stream, std::int64_t offset) {
    JsonObject params;
    params.add("id", id)
        .add("stream", stream)
        .add("offset", offset)
        .add_given("attempt", attempt)
        .add_given("follow", follow);
    asked[link.send("logs", params)] = stream;
  };
  // When following, both streams are awaited at once. Otherwise one comes after the other.
  std::size_t begun = follow ? streams.size() : 1;
  for (const std::string& stream : std::span(streams).first(begun)) ask(stream, 0);

  std::int64_t last_attempt = 0;
  while (!asked.empty()) {
    const Link::Event event = link.next();
    const JsonView piece = event.result();
    const std::string stream = std::move(asked.extract(event.id).mapped());
    const std::string data = piece["data"].bytes();
    const std::int64_t cut = piece["cut"].integer();
    if (cut > 0)
      tell(cat(format_size(cut), " of ", stream, " was cut here; ",
               id.is_string() ? "a shared pool keeps only the end" : "log_limit sets how much is kept"));
    write_to(stream == "stdout" ? STDOUT_FILENO : STDERR_FILENO, data);

    if (piece["notice"] && stream == streams.front())
      tell(cat("job ", text_of(id), ": ", piece["notice"].string()));
    last_attempt = piece["attempt"].integer();
    if (last_attempt > 0) attempt = last_attempt;
    if (!piece["eof"].is_true() && (follow || !data.empty() || cut > 0)) {
      ask(stream, piece["next"].integer());
    } else if (begun < streams.size()) {
      ask(streams[begun++], 0);
    }
  }
  return last_attempt;
}

void each_page(Link& link, const JsonObject& params,
               const std::function<void(const std::vector<JsonView>&)>& visit) {
  for (std::string after;;) {
    const JsonView page = link.call(
        "list", JsonObject(params).add("limit", limits::list_page / 10).add_given("after", JsonView(after)));
    if (page["problem"] && after.empty()) tell(page["problem"].string() + "; its jobs are left out");
    after = page["next"].text();
    visit(page["jobs"].items());
    if (!JsonView(after)) return;
  }
}

}  // namespace poold::ctl
