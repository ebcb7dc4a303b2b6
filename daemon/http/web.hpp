#pragma once

#include "common/fd.hpp"
#include "daemon/runtime/access.hpp"
#include "daemon/runtime/loop.hpp"

namespace poold {

struct Engine;

/// All that the daemon serves over HTTP: metrics, health and the dashboard. It listens only once the config
/// or a user asks.
class Web : Pinned {
 public:
  /// Serves the protocol on `socket` as if that peer had connected. Called on the loop.
  using Adopt = std::function<void(Fd socket, const Peer& peer)>;

  Web(Engine& engine, Adopt adopt);
  ~Web();

  /// For the config's `http`. Throws if it cannot.
  void listen(const HttpAddress& address);
  /// Frees the ports. Requests that are under way go on.
  void stop_accepting();
  /// With the caller's token in it. Throws Error `forbidden` if only an admin could open the listener.
  std::string dashboard_link(const Peer& peer, const Caller& caller, bool renew);

 private:
  class Site;
  std::unique_ptr<Site> site_;
};

}  // namespace poold
