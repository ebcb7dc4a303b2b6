#pragma once

#include "common/fd.hpp"

namespace poold {

/// Makes the state directory if need be, and takes it for this daemon until the descriptor is closed.
/// Throws if it is in use, cannot be written, or could be tampered with by another user.
Fd lock_state_dir(const std::string& path);

}  // namespace poold
