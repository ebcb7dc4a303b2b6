#pragma once

#include "daemon/store/database.hpp"

namespace poold {

/// Makes a new store, or brings an older one up to the current format in one transaction.
/// Throws, having changed nothing, for a file that is not a store or is from a newer version.
void open_schema(Database& database, const std::string& path);

}  // namespace poold
