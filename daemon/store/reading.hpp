#pragma once

#include "daemon/store/tables.hpp"

// Each does what the Store's method of that name says.
namespace poold::reading {

Snapshot load(Database& database, WallTime now);
void each_unfinished(Database& database, const std::function<void(const Unfinished&)>& visit);
std::vector<SubmissionRef> bodies(Database& database, std::span<const JobId> ids, Bytes budget);
std::vector<Standing> standings(Database& database, std::span<const JobId> ids);
std::vector<StoredJob> read(Database& database, std::span<const JobId>& ids, Bytes budget);
Page scan(Database& database, const Selection& selection, JobId from, bool downward, std::size_t limit);

}  // namespace poold::reading
