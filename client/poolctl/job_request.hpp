#pragma once

#include "client/poolctl/cli.hpp"

// What submit and map have in common.
namespace poold::ctl {

/// The job options, as members of `cli.params`.
void add_job_options(Cli& cli);

std::string argv_json(const Strings& argv);
/// Adds the caller's folder, umask and, unless the daemon is another user's, environment.
void add_surroundings(JsonObject& args, const Link& link);

}  // namespace poold::ctl
