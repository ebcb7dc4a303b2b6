#include <map>
#include <random>

#include "common/base64.hpp"
#include "common/shell.hpp"
#include "common/units.hpp"
#include "proto/json_writer.hpp"
#include "tests/unit/catch.hpp"

namespace poold {

using namespace std::chrono_literals;

TEST_CASE("durations, sizes and rates") {
  for (const auto& [text, value] : std::map<std::string, Duration>{{"250ms", 250ms},
                                                                   {"1h30m", 90min},
                                                                   {"1h 30m", 90min},
                                                                   {"7d", 168h},
                                                                   {"1.5", 1500ms},
                                                                   {"0", 0s},
                                                                   {"1e-3", 1ms}}) {
    CHECK(parse_duration(text) == value);
  }
  for (const char* text : {"", "-1", "1h30", "s", "1x", "nan", "inf", "1,5s", "101000d", "1M", "0x10"}) {
    CHECK_THROWS_AS(parse_duration(text), Invalid);
  }
  CHECK(std::array{parse_size("64MiB"), parse_size("1.5 GB"), parse_size("12")} ==
        std::array<Bytes, 3>{64 * mib, 1'500'000'000, 12});
  CHECK(std::array{parse_rate("10/s"), parse_rate("3/5m"), parse_rate("0.5/h")} ==
        std::array<Duration, 3>{100ms, 100s, 2h});
  for (const char* text : {"10", "0/s", "1/0s", "/s", "1/s/s"}) CHECK_THROWS_AS(parse_rate(text), Invalid);
  CHECK(cat(format_duration(2500ms), ' ', format_duration(5400s), ' ', format_size(1536)) ==
        "2.5s 1h30m 1.5KiB");
}

TEST_CASE("times") {
  CHECK(format_time(parse_time("2030-01-31t02:30:00.123456789-08:00")) == "2030-01-31T10:30:00.123456Z");
  CHECK(format_time(parse_time("1969-12-31T23:59:59.5Z")) == "1969-12-31T23:59:59.500000Z");
  for (const char* text :
       {"2030-02-29T00:00:00Z", "2030-01-01T00:00:00", "2030-01-01T24:00:00Z", "2030-01-01T00:00:00Zx"}) {
    CHECK_THROWS_AS(parse_time(text), Invalid);
  }
}

TEST_CASE("any bytes survive JSON, and are safe once printable") {
  std::minstd_rand random(1);
  const Strings pieces{"a",    "\"",       "\\",   "\n",       std::string(1, '\0'),
                       "é",    "😀",       "\xff", "\xc0\x80", "\xed\xa0\x80",
                       "\x1b", "\xc2\x9b", "]",    ":",        ","};
  for (int round = 0; round < 2000; ++round) {
    std::string bytes;
    for (auto count = random() % 6; count > 0; --count) bytes += pieces[random() % pieces.size()];
    const std::string object = JsonObject().add("before", Strings{bytes}).add("value", Binary{bytes}).text();
    REQUIRE(JsonView(JsonView::checked(object))["value"].bytes() == bytes);
    REQUIRE(decode_base64(encode_base64(bytes)) == bytes);
    const std::string shown = printable(bytes);
    REQUIRE((is_utf8(shown) && shown.find_first_of(std::string_view("\n\x1b\0", 3)) == std::string::npos &&
             shown.find("\xc2\x9b") == std::string::npos));
  }
  CHECK(encode_base64("\xff\xfe") == "//4=");
}

TEST_CASE("the script of sh -c and its like is found") {
  using Positions = std::vector<std::size_t>;
  CHECK(script_positions(Strings{"sh", "-c", "x", "sh", "y"}) == Positions{2});
  CHECK(script_positions(Strings{"nice", "/bin/bash", "--norc", "-o", "pipefail", "-ec", "--", "x"}) ==
        Positions{7});
  CHECK(script_positions(Strings{"python3.11", "-u", "-c", "x", "y"}) == Positions{3});
  CHECK(script_positions(Strings{"perl", "-ne", "x", "-e", "y", "file"}) == Positions{2, 4});
  CHECK(script_positions(Strings{"su", "www", "-c", "x"}) == Positions{3});
  CHECK(script_positions(Strings{"sh", "script.sh", "-c", "x"}).empty());
  CHECK(script_positions(Strings{"python3", "-m", "tool", "-c", "x"}).empty());
  CHECK(script_positions(Strings{"gzip", "-c", "x"}).empty());
}

}  // namespace poold
