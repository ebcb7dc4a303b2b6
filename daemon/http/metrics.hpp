#pragma once

#include <string>

namespace poold {

struct Engine;

/// In Prometheus's text format. On the loop's thread.
std::string render_metrics(Engine& engine);

}  // namespace poold
