#pragma once

#include "daemon/runtime/settings.hpp"

// What a config depends on in the machine.
namespace poold {

/// By affinity and by any cgroup's quota, rounded up.
int usable_cpus();

/// By name or by number. These throw Invalid.
gid_t find_group(const std::string& name);
Account find_account(const std::string& name);

}  // namespace poold
