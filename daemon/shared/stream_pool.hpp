#pragma once

#include "daemon/runtime/shared_pool.hpp"

namespace poold {

/// The pool as a JetStream stream, on the servers that the engine's settings name. It connects in the
/// background.
std::unique_ptr<SharedPool> open_stream_pool(Engine& engine, Pool& pool, Home home);

}  // namespace poold
