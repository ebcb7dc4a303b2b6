#pragma once

#include "daemon/handlers/workshop.hpp"

namespace poold {

/// A long-lived process that reads jobs from descriptor 3 and answers on 4.
std::unique_ptr<Runner> make_warm_worker(Workshop& workshop, Worker& worker);

}  // namespace poold
