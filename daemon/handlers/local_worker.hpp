#pragma once

#include "daemon/handlers/workshop.hpp"

namespace poold {

/// A coroutine that is parked between jobs, and runs each as a native handler or as a process.
std::unique_ptr<Runner> make_local_worker(Workshop& workshop, Worker& worker);

}  // namespace poold
