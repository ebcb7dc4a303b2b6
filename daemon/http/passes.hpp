#pragma once

#include <map>
#include <mutex>

#include "daemon/runtime/access.hpp"

namespace poold {

/// The dashboard's secret tokens. Each stands for the user who asked for it on the socket. Any thread may
/// use this.
class Passes {
 public:
  /// A user has one token. `renew` replaces it.
  std::string issue(const Peer& peer, bool renew);
  [[nodiscard]] std::optional<Peer> holder_of(std::string_view token) const;

 private:
  struct Pass {
    std::string token;
    Peer peer;
  };

  mutable std::mutex mutex_;
  std::map<uid_t, Pass> passes_;
};

}  // namespace poold
