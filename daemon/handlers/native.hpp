#pragma once

#include "poold/poold.hpp"

namespace poold {

/// One of the two is set.
struct NativeHandler {
  CoroutineHandler coroutine;
  BlockingHandler blocking;
};

/// noop, echo and sleep.
void add_builtins(Daemon& daemon);

}  // namespace poold
