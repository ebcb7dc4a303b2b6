#pragma once

#include <sys/stat.h>

#include "daemon/runtime/loop.hpp"
#include "daemon/runtime/settings.hpp"

namespace poold {

/// The socket's name in the file system, for as long as the daemon listens there.
class SocketFile : Pinned {
 public:
  /// Replaces a stale socket. Throws for a live one, or for anything else at that path, and leaves it alone.
  explicit SocketFile(const Settings& settings);
  ~SocketFile();

  Fd take_listener() { return std::move(listener_); }
  /// Sets its mode and group.
  void apply(const Settings& settings) const;

 private:
  [[nodiscard]] bool is_still_ours() const;

  std::string path_;
  Fd listener_;
  struct stat made_{};
};

}  // namespace poold
