#pragma once

#include "daemon/config/table.hpp"
#include "daemon/runtime/settings.hpp"

// In this order, since each refers to those before it. `folder` is the config file's.
namespace poold {

void read_pools(const Table& top, const std::string& folder, Settings& settings);
void read_handlers(const Table& top, const std::string& folder, const NativeHandlers& natives,
                   Settings& settings);
void read_schedules(const Table& top, Settings& settings);

}  // namespace poold
