#pragma once

#include "daemon/runtime/store.hpp"
#include "proto/json_writer.hpp"

namespace poold {

struct Engine;

/// The core has the last word on a job that it holds. One that it does not, and whose outcome is not stored
/// yet, is still `running`.
State state_of(Engine& engine, const StoredJob& job);

JsonObject job_json(Engine& engine, const StoredJob& job);
/// For a table: with no history, and with long args, results and errors cut.
JsonObject briefly(const JsonObject& job);
/// A job that has just ended. It has no `history`.
JsonObject job_json(const Ended& job, const Submission& submission, const Attempt& outcome);
/// The members that say how an attempt ended. For none, they are null.
void add_outcome(JsonObject& object, const Attempt* attempt);

/// Why an unfinished job is not running, for people.
std::string why_waiting(Engine& engine, JobId id, const Job& job);

}  // namespace poold
