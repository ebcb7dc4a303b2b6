#pragma once

#include "daemon/runtime/store.hpp"

namespace poold {

/// Throws, with a message that says what to do, if the file cannot be used. It is then left as it was found.
std::unique_ptr<Store> open_disk_store(const std::string& path);
std::unique_ptr<Store> open_memory_store();

}  // namespace poold
