#pragma once

#include "daemon/config/table.hpp"
#include "daemon/runtime/settings.hpp"

namespace poold {

/// A pool's `shared` and the keys that go with it. No error quotes a URL, which may hold a password.
std::optional<SharedSettings> read_shared(const Table& pool, const std::string& folder);

}  // namespace poold
