#pragma once

#include "daemon/rpc/call.hpp"
#include "daemon/runtime/intake.hpp"

namespace poold {

/// A count for each state that clients see.
void add_state_counts(JsonObject& object, const Tally& tally, std::int64_t running_limit);

/// As `get` does.
void answer_with_job(Call& call, JobId id);

/// Has a submit with `wait` answered when its job ends. What it returns is to be told how the job's commit
/// went.
Done wait_for_own_job(Call& call, Intake::Receipt receipt, bool stream);

/// Sends a batch's output and outcomes to the client that feeds it.
std::unique_ptr<Watcher> make_batch_feed(Call& call, const Batch& batch, bool stream);

}  // namespace poold
