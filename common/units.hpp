#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/time.hpp"

namespace poold {

using Bytes = std::int64_t;
inline constexpr Bytes kib = 1024;
inline constexpr Bytes mib = 1024 * kib;
inline constexpr Bytes gib = 1024 * mib;

/// "250ms", "1h30m", "7d" or a number of seconds, up to 100 years. Throws Invalid.
Duration parse_duration(std::string_view text);
/// "64MiB", "1.5GB" or a number of bytes. Throws Invalid.
Bytes parse_size(std::string_view text);
/// "10/s" or "3/5m", as the time between two starts. Throws Invalid.
Duration parse_rate(std::string_view text);

/// The two largest units, for people: "1h30m", "2.5s".
std::string format_duration(Duration duration);
std::string format_size(Bytes size);

}  // namespace poold
