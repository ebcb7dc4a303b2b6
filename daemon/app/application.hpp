#pragma once

#include "daemon/app/command_line.hpp"
#include "daemon/handlers/workshop.hpp"

namespace poold {

/// Wires the parts together and serves until it is stopped. Returns the exit status. Throws if it cannot
/// start.
int serve(const CommandLine& line, Settings settings, const Workshop::Hook& hook, bool shares_process);

}  // namespace poold
