#pragma once

#include "daemon/rpc/call.hpp"
#include "daemon/runtime/queries.hpp"
#include "proto/fields.hpp"

// The parameters by which methods choose jobs.
namespace poold {

/// From state, pool, handler and batch, within what the caller may see.
JobFilter read_filter(Call& call, const Fields& params);

/// Throws Invalid if more than one of ids, batch and pool is given.
void require_one_selector(const Fields& params);

/// Also one that only stored jobs still name. Null if `pool` is not given.
Pool* read_pool(Call& call, const Fields& params);
/// The caller's own. Null if `batch` is not given.
Batch* read_batch(Call& call, const Fields& params);

/// Finds where each job stands, and checks that it exists and that the caller may see it.
/// Unfinished jobs are given as they stand when `then` is called.
void resolve_ids(Call& call, const std::vector<JobId>& ids, bool skip_unknown,
                 const Then<std::vector<Standing>>& then);

}  // namespace poold
