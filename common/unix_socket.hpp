#pragma once

#include <sys/socket.h>

#include <string>

#include "common/fd.hpp"

namespace poold {

// Both take a path that is longer than a socket address.

/// A blocking, connected socket; or none, with errno set.
Fd connect_unix(const std::string& path);
/// A bound socket that only its owner may use, and that does not listen yet. Throws.
Fd bind_unix(const std::string& path);

ucred peer_of(const Fd& socket);

}  // namespace poold
