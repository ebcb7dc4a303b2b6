#pragma once

#include <string_view>

#include "common/text.hpp"
#include "daemon/core/types.hpp"

/// The daemon's own log, on stderr. It never blocks: what a stuck reader leaves no room for is dropped and
/// counted. Never pass it args or an environment.
namespace poold::log {

enum class Level : std::uint8_t { debug, info, warn, error };
inline constexpr auto level_names = std::to_array<std::string_view>({"debug", "info", "warn", "error"});

enum class Format : std::uint8_t { text, json };
inline constexpr auto format_names = std::to_array<std::string_view>({"text", "json"});

struct About {
  JobId job{};
  std::string_view handler{};
  std::string_view pool{};
};

void configure(Level level, Format format);
bool is_on(Level level);
void write(Level level, std::string_view message, About about = {});
/// Waits, briefly, for the lines so far to be written.
void flush();

template <class... Parts>
void info(const Parts&... parts) {
  write(Level::info, cat(parts...));
}

template <class... Parts>
void warn(const Parts&... parts) {
  write(Level::warn, cat(parts...));
}

template <class... Parts>
void error(const Parts&... parts) {
  write(Level::error, cat(parts...));
}

}  // namespace poold::log
