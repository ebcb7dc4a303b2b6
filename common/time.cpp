#include "common/time.hpp"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <ctime>

#include "common/text.hpp"

namespace poold {

using namespace std::chrono;

std::string format_time(WallTime time) {
  const auto midnight = floor<days>(time);
  const year_month_day date{midnight};
  const hh_mm_ss clock{time - midnight};
  const auto padded = [](std::int64_t number, std::size_t width) {
    return cat(number + 1'000'000).substr(7 - width);
  };
  return cat(padded(int{date.year()}, 4), '-', padded(unsigned{date.month()}, 2), '-',
             padded(unsigned{date.day()}, 2), 'T', padded(clock.hours().count(), 2), ':',
             padded(clock.minutes().count(), 2), ':', padded(clock.seconds().count(), 2), '.',
             padded(clock.subseconds().count(), 6), 'Z');
}

WallTime parse_time(std::string_view text) {
  const auto refuse = [&] {
    return Invalid(cat(quote(text), " is not an RFC 3339 time, such as 2030-01-31T02:30:00Z"));
  };
  std::string upper(text);
  std::ranges::transform(upper, upper.begin(), [](unsigned char letter) { return std::toupper(letter); });
  if (upper.size() < 20 || upper.find('\0') != std::string::npos) throw refuse();
  if (upper[10] == ' ') upper[10] = 'T';

  std::tm fields{};
  const char* rest = strptime(upper.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (rest == nullptr) throw refuse();
  Duration fraction{};
  if (*rest == '.') {
    for (Duration unit = 100ms; std::isdigit(static_cast<unsigned char>(*++rest)) != 0; unit /= 10) {
      fraction += unit * (*rest - '0');
    }
  }
  rest = strptime(rest, "%z", &fields);
  const year_month_day date = year{fields.tm_year + 1900} / (fields.tm_mon + 1) / fields.tm_mday;
  if (rest == nullptr || *rest != '\0' || !date.ok()) throw refuse();
  const WallTime time = sys_days{date} + hours{fields.tm_hour} + minutes{fields.tm_min} +
                        seconds{fields.tm_sec - fields.tm_gmtoff} + fraction;
  // In UTC, so that whatever is accepted can be written and read back.
  if (time < sys_days{year{1} / 1 / 1} || time >= sys_days{year{9000} / 1 / 1})
    throw Invalid(cat(quote(text), " is not between the years 1 and 9000"));
  return time;
}

}  // namespace poold
