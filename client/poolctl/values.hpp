#pragma once

// The text of options and arguments as JSON. Each throws Invalid.

#include "client/poolctl/cli.hpp"

namespace poold::ctl {

inline constexpr auto job_states = std::to_array<std::string_view>(
    {"scheduled", "blocked", "queued", "running", "succeeded", "failed", "cancelled"});

std::string as_text(const std::string& text);
std::string as_integer(const std::string& text);
/// 1 or more.
std::string as_count(const std::string& text);
std::string as_duration(const std::string& text);
std::string as_state(const std::string& text);
/// "02:30" (the next one), "2030-01-31", "2030-01-31 02:30" in local time, or RFC 3339.
std::string as_time(const std::string& text);
/// "4", "4-9", "1,4-9", "mail:4-9".
std::string as_ids(const std::string& text);
/// Whether that text has a range in a shared pool.
bool has_shared_range(std::string_view ids);

/// "4", or "mail:4" in a shared pool.
std::string as_id(const std::string& text);

/// --state, --pool, --handler and --batch.
void add_filter_options(Cli& cli);
/// For cancel and its like: ids as words, or filters. Call it in place of `parse`.
void parse_job_choice(Cli& cli, std::size_t words_before_ids = 0);

}  // namespace poold::ctl
