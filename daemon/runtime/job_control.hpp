#pragma once

#include "daemon/runtime/queries.hpp"

// Changing jobs that exist. Each passes over the jobs that it does not apply to, and counts the others.
namespace poold {

/// `ids` rise. Many are done in slices, and meanwhile their pools start nothing.
void cancel_jobs(Engine& engine, std::vector<JobId> ids, Then<std::int64_t> then);
std::int64_t prioritize_jobs(Engine& engine, std::span<const JobId> ids, Priority priority);

/// `ids` rise. Dependents that failed only through them, and are in `allowed`, come back too and are counted.
void retry_jobs(Engine& engine, std::vector<JobId> ids, Selection allowed, Then<std::int64_t> then);

}  // namespace poold
