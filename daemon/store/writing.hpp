#pragma once

#include "daemon/store/tables.hpp"

// These run inside a caller's transaction, and return the change in what is kept.
namespace poold {

Usage write_changes(Database& database, const Changes& changes);

/// See Store::reopen.
Usage reopen_jobs(Database& database, std::span<const JobId> ids, const Selection& allowed,
                  std::vector<Reopened>& reopened);

}  // namespace poold
