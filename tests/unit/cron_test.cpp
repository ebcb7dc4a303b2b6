#include "daemon/core/cron.hpp"

#include "common/text.hpp"
#include "tests/unit/catch.hpp"

namespace poold {
namespace {

/// The next runs, to the minute, in UTC.
std::string runs(std::string_view cron, std::string_view from, int count,
                 const std::string& zone_name = "UTC") {
  cctz::time_zone zone;
  REQUIRE(cctz::load_time_zone(zone_name, &zone));
  Strings times;
  for (WallTime time = parse_time(from); count > 0; --count) {
    time = Cron(cron).next(time, zone).value_or(WallTime{});
    times.push_back(format_time(time).substr(5, 11));
  }
  return join(times, " ");
}

constexpr std::string_view new_year = "2030-01-01T00:00:00Z";  // A Tuesday.

}  // namespace

TEST_CASE("cron fields") {
  CHECK(runs("*/25 * * * *", new_year, 3) == "01-01T00:25 01-01T00:50 01-01T01:00");
  CHECK(runs(" 5,10-20/10\t3 * * * ", new_year, 4) == "01-01T03:05 01-01T03:10 01-01T03:20 01-02T03:05");
  CHECK(runs("0 9 * FEB mon-Tue", new_year, 3) == "02-04T09:00 02-05T09:00 02-11T09:00");
  CHECK(runs("0 0 * * 7", new_year, 1) == runs("@weekly", new_year, 1));
  CHECK(runs("0 0 * * sat-sun", new_year, 2) == "01-05T00:00 01-06T00:00");
  CHECK(runs("0 0 29 2 *", new_year, 1) == "02-29T00:00");
  for (const char* text : {"60 * * * *", "* 24 * * *", "* * 0 * *", "* * * 13 *", "* * * * 8", "* * * *",
                           "* * * * * *", "*/0 * * * *", "9-5 * * * *", "5/2 * * * *", "0 0 30 2 *",
                           "@reboot", "1,,2 * * * *", "0 0 * * mo", ""}) {
    CHECK_THROWS_AS(Cron(text), Invalid);
  }
}

TEST_CASE("a date and a weekday are alternatives, unless one begins with a star") {
  CHECK(runs("0 0 10 * fri", new_year, 3) == "01-04T00:00 01-10T00:00 01-11T00:00");
  CHECK(runs("0 0 */2 * fri", new_year, 2) == "01-11T00:00 01-25T00:00");
}

TEST_CASE("when the clocks change, a daily job runs once a day and an hourly one every real hour") {
  const std::string paris = "Europe/Paris";
  CHECK(runs("30 2 * * *", "2030-03-30T00:00:00Z", 3, paris) == "03-30T01:30 03-31T01:00 04-01T00:30");
  CHECK(runs("30 2 * * *", "2030-10-26T00:00:00Z", 3, paris) == "10-26T00:30 10-27T00:30 10-28T01:30");
  CHECK(runs("@hourly", "2030-03-30T23:30:00Z", 3, paris) == "03-31T00:00 03-31T01:00 03-31T02:00");
  CHECK(runs("*/30 * * * *", "2030-10-26T23:45:00Z", 5, paris) ==
        "10-27T00:00 10-27T00:30 10-27T01:00 10-27T01:30 10-27T02:00");
}

}  // namespace poold
