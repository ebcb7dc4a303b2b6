#include "daemon/core/cron.hpp"

#include <algorithm>
#include <cctype>

#include "common/text.hpp"

namespace poold {
namespace {

struct Range {
  std::string_view title;
  int least;
  int most;
  /// The names of the values from `least` on.
  std::string_view names;
};

constexpr auto ranges = std::to_array<Range>({
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day of the month", 1, 31, ""},
    {"month", 1, 12, "january february march april may june july august september october november december"},
    {"day of the week", 0, 7, "sunday monday tuesday wednesday thursday friday saturday"},
});

constexpr auto nicknames = std::to_array<std::string_view>(
    {"@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"});
constexpr auto nickname_fields = std::to_array<std::string_view>(
    {"0 0 1 1 *", "0 0 1 1 *", "0 0 1 * *", "0 0 * * 0", "0 0 * * *", "0 0 * * *", "0 * * * *"});

int parse_value(std::string_view text, const Range& range) {
  if (const auto number = parse_integer(text); number && *number >= range.least && *number <= range.most) {
    return static_cast<int>(*number);
  }
  for (int value = range.least; const std::string_view name : split(range.names, ' ')) {
    if (text.size() >= 3 && name.starts_with(text)) return value;
    ++value;
  }
  throw Invalid(
      cat("the ", range.title, " must be from ", range.least, " to ", range.most, ", not ", quote(text)));
}

void add_term(std::string_view term, const Range& range, std::bitset<60>& values) {
  const auto refuse = [&](std::string_view why) {
    return Invalid(cat("the ", range.title, ' ', quote(term), why));
  };
  const auto stepped = split(term, '/');
  const auto ends = split(stepped[0], '-');
  const std::int64_t step = stepped.size() == 2 ? parse_integer(stepped[1]).value_or(0) : 1;
  if (stepped.size() > 2 || ends.size() > 2 || step < 1 || step > 1000)
    throw refuse(" is not a value, a range or a step");

  const bool all = stepped[0] == "*";
  if (!all && ends.size() == 1 && stepped.size() == 2)
    throw refuse(" has a step but no range; write 5-59/10 or */10");
  const int first = all ? range.least : parse_value(ends.front(), range);
  int last = all ? range.most : parse_value(ends.back(), range);
  if (range.most == 7 && last == 0 && first > 0) last = 7;  // "sat-sun"
  if (last < first) throw refuse(" runs backwards; write it as two ranges");
  for (std::int64_t value = first; value <= last; value += step) values.set(static_cast<std::size_t>(value));
}

}  // namespace

Cron::Cron(std::string_view text) {
  std::string line(trim(text));
  for (char& letter : line)
    letter = letter == '\t' ? ' ' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (line.starts_with('@')) line = nickname_fields[choose(line, nicknames)];
  std::vector<std::string_view> words = split(line, ' ');
  std::erase(words, "");
  if (words.size() != ranges.size()) {
    throw Invalid(cat(quote(text), " has ", counted(std::ssize(words), "field"),
                      ", not five: minute, hour, day of the month, month, day of the week"));
  }
  for (std::size_t i = 0; Field * field : {&minutes_, &hours_, &days_, &months_, &weekdays_}) {
    field->star = words[i].starts_with('*');
    for (const std::string_view term : split(words[i], ',')) add_term(term, ranges[i], field->values);
    ++i;
  }
  if (weekdays_.has(7)) weekdays_.values.set(0);
  if (!next(WallTime{}, cctz::utc_time_zone()))
    throw Invalid(cat(quote(text), " names a date that never comes"));
}

bool Cron::matches(cctz::civil_day day) const {
  const bool by_date = days_.has(day.day());
  const bool by_weekday = weekdays_.has((static_cast<int>(cctz::get_weekday(day)) + 1) % 7);
  return months_.has(day.month()) &&
         (days_.star || weekdays_.star ? by_date && by_weekday : by_date || by_weekday);
}

std::optional<WallTime> Cron::next(WallTime after, const cctz::time_zone& zone) const {
  using Kind = cctz::time_zone::civil_lookup::civil_kind;
  const bool spelled_out = !minutes_.star && !hours_.star;
  // Earlier local times can still lie ahead, when the clocks are about to go back.
  const cctz::civil_minute start = cctz::civil_minute(cctz::convert(after, zone)) - 180;
  const cctz::civil_day last_day = cctz::civil_day(start) + (41 * 366);
  std::optional<WallTime> repeat;
  for (cctz::civil_day day(start); day < last_day; ++day) {
    if (!matches(day)) continue;
    for (auto minute = std::max(cctz::civil_minute(day), start); cctz::civil_day(minute) == day; ++minute) {
      if (!hours_.has(minute.hour()) || !minutes_.has(minute.minute())) continue;
      const auto found = zone.lookup(minute);
      if (found.kind == Kind::SKIPPED && !spelled_out) continue;
      const WallTime first = found.kind == Kind::SKIPPED ? found.trans : found.pre;
      if (first > after) return std::min(first, repeat.value_or(first));
      if (found.kind == Kind::REPEATED && !spelled_out && !repeat && found.post > after) repeat = found.post;
    }
  }
  return std::nullopt;
}

}  // namespace poold
