#pragma once

#include "daemon/rpc/connection.hpp"
#include "daemon/rpc/methods.hpp"

namespace poold {

/// Accepts connections, within the descriptors and the memory that they may have together.
class Server : Pinned {
 public:
  Server(Engine& engine, Fd listener, Host host);

  Engine& engine() { return engine_; }
  MessageParser& parser() { return parser_; }
  [[nodiscard]] const Host& host() const { return host_; }

  /// Serves a connected, non-blocking socket.
  void adopt(Fd socket, const Peer& peer);
  void remove(Connection& connection);
  void note_activity() { was_active_ = true; }
  /// Ends the connections that hold the most, if all together hold too much.
  void count_memory(std::size_t before, std::size_t now);

  void stop_accepting() { listener_.reset(); }
  /// Calls back once the replies are out and the clients are quiet, or after a second. A client in mid-stream
  /// is thus refused in words, rather than cut off with no way to tell what became of its requests.
  void finish(Callback finished);

 private:
  void accept();
  void check_finished();

  Engine& engine_;
  Host host_;
  MessageParser parser_;
  std::optional<Watch> listener_;
  std::unordered_map<const Connection*, std::shared_ptr<Connection>> connections_;
  std::size_t memory_ = 0;
  bool has_warned_ = false;
  bool was_active_ = false;
  Timer accept_later_;
  Callback finished_;
  MonoTime finish_by_;
  Timer finish_timer_;
};

}  // namespace poold
