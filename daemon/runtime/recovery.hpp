#pragma once

#include "daemon/runtime/ledger.hpp"
#include "daemon/runtime/store.hpp"

namespace poold {

struct Engine;

JobId first_free_id(const Ledger& ledger, const Snapshot& snapshot);

/// Gives the core the store's unfinished jobs, and settles those that were running when the last daemon died.
void recover_jobs(Engine& engine, const Snapshot& snapshot);

}  // namespace poold
