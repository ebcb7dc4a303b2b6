#pragma once

#include "client/poolctl/link.hpp"

// Jobs as people read them.
namespace poold::ctl {

/// A string's value, any other value's JSON, or nothing for null.
std::string text_of(JsonView value);
/// "2030-01-31 02:30:00".
std::string local_time(WallTime time);
/// In local time, and how far that is from now: "2030-01-31 02:30:00 (in 3h)".
std::string when(JsonView time);
/// Of an attempt or a job; so far, if it is running.
std::string run_time(JsonView job);
/// A command as a shell would take it, or a handler and its args.
std::string command_of(JsonView job);
/// "exit 3", "timeout", or nothing.
std::string brief_reason(JsonView job);
/// Of a traceback, the line that says the most.
std::string last_line_of(JsonView error);
/// All that `show` prints, with lines cut to `width`.
std::string description_of(JsonView job, std::size_t width = std::string::npos);

/// For the params of an `output` notification. True if it is stdout that lacks its beginning.
bool tell_of_cut(JsonView output);
/// Prints the stored output of one attempt, or of the last, each stream to its own.
/// Returns that attempt's number, which is 0 if there was none.
std::int64_t print_logs(Link& link, JsonView id, std::optional<std::int64_t> attempt, bool follow,
                        const Strings& streams = {"stdout", "stderr"});

/// Calls `visit` with each page of the list that `params` asks for.
void each_page(Link& link, const JsonObject& params,
               const std::function<void(const std::vector<JsonView>&)>& visit);

}  // namespace poold::ctl
