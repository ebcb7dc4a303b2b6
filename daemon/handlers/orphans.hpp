#pragma once

#include "daemon/runtime/ledger.hpp"

namespace poold {

/// Kills what a daemon that died left running, as far as it can prove it to be that daemon's, and waits for
/// it.
void end_orphans(const Ledger& ledger);

}  // namespace poold
