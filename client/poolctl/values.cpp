#include "client/poolctl/values.hpp"

#include <ctime>

#include "common/units.hpp"
#include "proto/limits.hpp"

namespace poold::ctl {
namespace {

bool read_local(const std::string& text, const char* format, std::tm& fields) {
  std::tm trial = fields;
  const char* rest = ::strptime(text.c_str(), format, &trial);
  if (rest == nullptr || *rest != '\0') return false;
  fields = trial;
  return true;
}

std::time_t to_seconds(std::tm fields) {
  fields.tm_isdst = -1;
  return std::mktime(&fields);
}

/// A shared pool's name with its colon, or nothing; and the rest.
std::pair<std::string_view, std::string_view> split_id(std::string_view text) {
  const std::size_t rest = trim(text).rfind(':') + 1;
  return {trim(text).substr(0, rest), trim(text).substr(rest)};
}

std::int64_t parse_number(std::string_view text, std::string_view whole) {
  const std::int64_t number = parse_integer(trim(text)).value_or(0);
  if (number < 1) throw Invalid(cat(quote(whole), " is not a job id"));
  return number;
}

std::string id_json(std::string_view pool, std::int64_t number) {
  return pool.empty() ? cat(number) : to_json(cat(pool, number));
}

bool is_range(std::string_view part) {
  return split_id(part).second.find('-') != std::string_view::npos;
}

}  // namespace

std::string as_text(const std::string& text) {
  if (!is_utf8(text)) throw Invalid(cat(quote(text), " is not UTF-8"));
  return to_json(text);
}

std::string as_integer(const std::string& text) {
  const std::optional<std::int64_t> number = parse_integer(text);
  if (!number) throw Invalid(cat(quote(text), " is not a whole number"));
  return cat(*number);
}

std::string as_count(const std::string& text) {
  if (parse_integer(text).value_or(0) < 1)
    throw Invalid(cat("expected a whole number, at least 1, not ", quote(text)));
  return as_integer(text);
}

std::string as_duration(const std::string& text) {
  return to_json(parse_duration(text));
}

std::string as_state(const std::string& text) {
  return to_json(job_states[choose(text, job_states)]);
}

std::string as_time(const std::string& text) {
  const std::time_t now = std::time(nullptr);
  std::tm fields{};
  ::localtime_r(&now, &fields);
  fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
  const auto matches = [&](const char* format) { return read_local(text, format, fields); };
  if (std::ranges::any_of(std::array{"%H:%M", "%H:%M:%S"}, matches)) {
    if (to_seconds(fields) <= now) ++fields.tm_mday;
  } else if (std::ranges::any_of(std::array{"%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S",
                                            "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"},
                                 matches)) {
    const auto date = std::chrono::year{fields.tm_year + 1900} / (fields.tm_mon + 1) / fields.tm_mday;
    if (!date.ok() || date.year() < std::chrono::year{1970})
      throw Invalid(cat(quote(text), " is not a real date; write YYYY-MM-DD"));
  } else {
    try {
      return to_json(parse_time(text));
    } catch (const Invalid&) {
      throw Invalid(
          cat(quote(text), " is not a time; write 02:30, '2030-01-31 02:30' or 2030-01-31T02:30:00Z"));
    }
  }
  return to_json(WallTime{std::chrono::seconds{to_seconds(fields)}});
}

std::string as_id(const std::string& text) {
  const auto [pool, number] = split_id(text);
  return id_json(pool, parse_number(number, text));
}

std::string as_ids(const std::string& text) {
  Strings ids;
  for (const std::string_view part : split(text, ',')) {
    const auto [pool, range] = split_id(part);
    const auto ends = split(range, '-');
    if (ends.size() > 2 || ends.front().empty())
      throw Invalid(cat(quote(part), " is not a job id, or a range such as 4-9"));
    const std::int64_t first = parse_number(ends.front(), part);
    const std::int64_t last = parse_number(ends.back(), part);
    if (last < first) throw Invalid(cat("the range ", quote(part), " runs backwards"));
    if (static_cast<std::size_t>(last - first) + ids.size() >= limits::jobs_per_call) {
      throw Invalid(
          cat("that is more than ", limits::jobs_per_call, " ids; choose by --batch, --pool or --state"));
    }
    for (std::int64_t step = 0; step <= last - first; ++step) ids.push_back(id_json(pool, first + step));
  }
  return cat('[', join(ids, ","), ']');
}

bool has_shared_range(std::string_view ids) {
  return std::ranges::any_of(
      split(ids, ','), [](std::string_view part) { return is_range(part) && !split_id(part).first.empty(); });
}

void add_filter_options(Cli& cli) {
  cli.param("--state", "STATE", "scheduled, blocked, queued, running, succeeded, failed or cancelled",
            as_state);
  cli.param("--pool", "NAME", "Jobs in this pool", as_text);
  cli.param("--handler", "NAME", "Jobs of this handler", as_text);
  cli.param("--batch", "NAME", "Jobs in this batch", as_text);
}

void parse_job_choice(Cli& cli, std::size_t words_before_ids) {
  add_filter_options(cli);
  cli.parse(words_before_ids, any_number);
  const std::string ids = join(std::span(cli.words).subspan(words_before_ids), ",");
  if (ids.empty() && cli.params.text() == "{}")
    cli.refuse("say which jobs: ids, --batch, --pool, --handler or --state");
  // A range may well span jobs that are pruned or another user's.
  if (!ids.empty())
    cli.params.add("ids", JsonView(as_ids(ids)))
        .add_given("skip_unknown", std::ranges::any_of(split(ids, ','), is_range));
}

}  // namespace poold::ctl
