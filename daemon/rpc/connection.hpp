#pragma once

#include <sys/socket.h>

#include <deque>
#include <unordered_map>

#include "common/line_buffer.hpp"
#include "common/send_buffer.hpp"
#include "daemon/rpc/call.hpp"
#include "daemon/rpc/submitter.hpp"
#include "daemon/runtime/events.hpp"

namespace poold {

class Server;

/// One client: splits what it sends into requests, has them take effect in order, and sends the replies.
class Connection : public std::enable_shared_from_this<Connection>, Pinned {
 public:
  Connection(Server& server, Fd socket, Peer peer);
  ~Connection();

  void start();

  /// `member` is "result" or "error".
  void reply(const ReplyTo& to, std::string_view member, std::string_view json);
  void notify(std::string_view method, const JsonObject& params);
  /// Notifications that are already written out.
  void write_lines(std::string_view lines);
  /// Writes now, rather than at the end of this turn of the loop.
  void send();

  std::shared_ptr<Call> open_call(ReplyTo to);
  void release(const Call& call);
  void retire(const Call& call);
  /// A callback that has the request that must wait tried again.
  [[nodiscard]] const Callback& retry() const { return retry_; }
  /// Keeps a watcher until the connection ends, or until another takes the name.
  void keep(const std::string& name, std::unique_ptr<Watcher> watcher) { feeds_[name] = std::move(watcher); }

  /// It takes the place of any other, and keeps the connection open after its input has ended.
  void subscribe(std::unique_ptr<Events::Subscriber> subscription) {
    subscription_ = std::move(subscription);
  }

  [[nodiscard]] const Peer& peer() const { return peer_; }
  [[nodiscard]] const Caller& caller();
  [[nodiscard]] std::size_t unsent() const { return outgoing_.pending(); }
  [[nodiscard]] bool is_congested() const { return outgoing_.pending() > (1U << 20U); }
  [[nodiscard]] bool has_hung_up() const { return hung_up_; }
  [[nodiscard]] bool has_unsent() const { return outgoing_.pending() > 0; }
  [[nodiscard]] std::size_t memory() const { return counted_memory_; }
  /// Ends it, with a last word if there is room for one.
  void evict(const Error& error);

 private:
  void turn();
  void process();
  std::optional<std::string_view> next_line();
  bool read();
  /// False if the request must wait and be tried again.
  bool handle(std::string_view line);
  bool dispatch(const Message& message, ReplyTo& to);
  void unbundle(const Message& message);
  void hang_up();
  void count_memory();

  Server& server_;
  Engine& engine_;
  Peer peer_;
  Caller caller_;
  SettingsRef caller_settings_;
  Watch socket_;

  LineBuffer incoming_;
  bool may_read_ = true;
  bool input_ended_ = false;
  bool skipping_line_ = false;
  /// The request that waits to be tried again. Nothing is read meanwhile, so it stays valid.
  std::optional<std::string_view> stalled_line_;
  bool stalled_ = false;
  /// The rest of a JSON-RPC batch, each request padded for the parser.
  std::deque<std::string> bundled_;
  std::string bundled_line_;
  std::shared_ptr<Bundle> bundle_;
  std::size_t bundled_replies_size_ = 0;

  std::unordered_map<const Call*, std::shared_ptr<Call>> calls_;
  std::vector<std::shared_ptr<Call>> retired_;
  const Call* holder_ = nullptr;
  ByName<std::unique_ptr<Watcher>> feeds_;
  std::unique_ptr<Events::Subscriber> subscription_;
  Submitter submitter_;

  SendBuffer outgoing_;
  bool hung_up_ = false;
  std::size_t counted_memory_ = 0;
  Callback retry_;
  Soon turn_soon_;
};

}  // namespace poold
