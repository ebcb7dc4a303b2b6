#pragma once

#include "daemon/runtime/store.hpp"

namespace poold {

struct Engine;

/// Gives the core the store's unfinished jobs, and settles those that were running when the last daemon died.
void recover_jobs(Engine& engine, const Snapshot& snapshot);

}  // namespace poold
