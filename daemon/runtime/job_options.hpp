#pragma once

// Job options as JSON: the same form in a request, in the store and in a job that is shown.

#include "daemon/core/catalog.hpp"
#include "proto/fields.hpp"
#include "proto/json_writer.hpp"

namespace poold {

/// Throws Invalid. `now` is what a `delay` counts from.
JobOptions read_job_options(const Fields& fields, WallTime now);
std::string options_json(const JobOptions& options);

Priority read_priority(JsonView value);
std::string read_name(JsonView value);
/// Sorted, each once.
std::vector<JobId> read_job_ids(JsonView value);
JobId read_job_id(JsonView value);

void write_policy(JsonObject& object, const PolicyOverrides& policy);

/// Turns stored options back into Specs, sharing one among rows that have the same.
class SpecCache {
 public:
  explicit SpecCache(Catalog& catalog) : catalog_(catalog) {}
  const SpecRef& get(GroupId group, std::string_view options);

 private:
  Catalog& catalog_;
  std::map<GroupId, ByName<SpecRef>> specs_;
};

}  // namespace poold
