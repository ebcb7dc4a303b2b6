#include "common/units.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "common/text.hpp"

namespace poold {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

constexpr auto time_units = std::to_array<Unit>(
    {{"us", 1}, {"ms", 1e3}, {"s", 1e6}, {"m", 60e6}, {"h", 3600e6}, {"d", 86400e6}, {"w", 604800e6}});
constexpr auto size_units = std::to_array<Unit>({{"B", 1},
                                                 {"KiB", 0x1p10},
                                                 {"MiB", 0x1p20},
                                                 {"GiB", 0x1p30},
                                                 {"TiB", 0x1p40},
                                                 {"K", 0x1p10},
                                                 {"M", 0x1p20},
                                                 {"G", 0x1p30},
                                                 {"T", 0x1p40},
                                                 {"kB", 1e3},
                                                 {"KB", 1e3},
                                                 {"MB", 1e6},
                                                 {"GB", 1e9},
                                                 {"TB", 1e12}});
constexpr double century = 100 * 365.25 * 86400e6;

/// Adds up terms such as "1h 30m". A number that stands alone is multiplied by `bare`.
std::optional<double> sum_terms(std::string_view text, std::span<const Unit> units, double bare) {
  text = trim(text);
  double sum = 0;
  bool first = true;
  do {
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc{} || !std::isfinite(number) || number < 0) return std::nullopt;
    text = trim({end, text.end()});
    if (text.empty() && first) return number * bare;
    const std::string_view name(text.begin(), std::ranges::find_if(text, [](unsigned char letter) {
                                  return std::isalpha(letter) == 0;
                                }));
    const auto unit = std::ranges::find(units, name, &Unit::name);
    if (unit == units.end()) return std::nullopt;
    sum += number * unit->factor;
    text = trim(text.substr(name.size()));
    first = false;
  } while (!text.empty());
  return sum;
}

std::string with_tenths(std::int64_t tenths, std::string_view unit) {
  return tenths % 10 == 0 ? cat(tenths / 10, unit) : cat(tenths / 10, '.', tenths % 10, unit);
}

}  // namespace

Duration parse_duration(std::string_view text) {
  const std::optional<double> micros = sum_terms(text, time_units, 1e6);
  if (!micros) {
    throw Invalid(cat(quote(text), " is not a duration; write 250ms, 30s, 1h30m, 7d or a number of seconds"));
  }
  if (*micros > century) throw Invalid(cat(quote(text), " is longer than the limit of 100 years"));
  return Duration{std::llround(*micros)};
}

Bytes parse_size(std::string_view text) {
  const std::optional<double> bytes = sum_terms(text, size_units, 1);
  if (!bytes || *bytes > 0x1p60) {
    throw Invalid(cat(quote(text), " is not a size; write 512KiB, 64MiB, 1GiB or a number of bytes"));
  }
  return std::llround(*bytes);
}

Duration parse_rate(std::string_view text) {
  const auto parts = split(text, '/');
  if (parts.size() == 2) {
    const std::optional<double> count = sum_terms(parts[0], {}, 1);
    std::optional<double> period = sum_terms(parts[1], time_units, 1e6);
    if (!period) period = sum_terms(cat('1', parts[1]), time_units, 0);
    if (count && period && *count > 0 && *period > 0 && *period / *count <= century) {
      return Duration{static_cast<std::int64_t>(std::ceil(*period / *count))};
    }
  }
  throw Invalid(cat(quote(text), " is not a rate; write 10/s, 100/m or 3/5m"));
}

std::string format_duration(Duration duration) {
  const std::int64_t micros = std::max<std::int64_t>(duration.count(), 0);
  const std::int64_t seconds = micros / 1'000'000;
  const auto two_units = [](std::int64_t small, std::int64_t ratio, char large_name, char small_name) {
    return cat(small / ratio, large_name, small % ratio == 0 ? "" : cat(small % ratio, small_name));
  };
  if (micros == 0) return "0s";
  if (micros < 1000) return cat(micros, "us");
  if (seconds == 0) return cat(micros / 1000, "ms");
  if (seconds < 60) return with_tenths(micros / 100'000, "s");
  if (seconds < 3600) return two_units(seconds, 60, 'm', 's');
  if (seconds < 86400) return two_units(seconds / 60, 60, 'h', 'm');
  return two_units(seconds / 3600, 24, 'd', 'h');
}

std::string format_size(Bytes size) {
  std::size_t index = 0;
  while (index < 4 && static_cast<double>(size) >= size_units[index + 1].factor) ++index;
  const Unit& unit = size_units[index];
  return with_tenths(std::llround(static_cast<double>(size) * 10 / unit.factor), unit.name);
}

}  // namespace poold
