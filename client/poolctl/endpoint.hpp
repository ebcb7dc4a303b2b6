#pragma once

#include <optional>
#include <string>

#include "common/fd.hpp"

namespace poold::ctl {

struct Endpoint {
  enum class Kind : std::uint8_t { own, system, other };
  std::string path;
  Kind kind = Kind::other;
};

enum class Start : std::uint8_t {
  never,
  /// The user's own daemon, on the way to a submit.
  if_own,
  asked,
  asked_paused,
};

Endpoint find_endpoint(const std::optional<std::string>& socket, bool system);

/// Throws Failure if there is no daemon. `started` says whether this call started it.
Fd reach_daemon(Endpoint& endpoint, Start start, bool& started);

}  // namespace poold::ctl
