#pragma once

#include "client/poolctl/cli.hpp"

namespace poold::ctl {

/// For the shells' completion scripts: prints what may follow `words`, one a line, or nothing for a file's
/// name. The last word is the one being typed.
void complete(std::span<const Command* const> commands, Strings words);

}  // namespace poold::ctl
