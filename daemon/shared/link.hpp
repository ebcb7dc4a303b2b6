#pragma once

#include "common/line_buffer.hpp"
#include "daemon/runtime/background.hpp"
#include "daemon/runtime/settings.hpp"
#include "daemon/shared/names.hpp"

namespace poold::jetstream {

/// A message from the server.
struct Delivery {
  std::string subject;
  std::string reply;
  /// The server's own messages have one, such as 503 for a request that nobody serves.
  int status = 0;
  /// The body, then the padding that the parser needs.
  std::string padded;

  /// When the loop began on the messages that it came with.
  MonoTime read_at;

  /// Of a message from the stream.
  Sequence sequence{};
  WallTime stored_at;
  std::string message_id;
  /// Its place among its consumer's deliveries. In a heartbeat, that of the last.
  std::int64_t ordinal = 0;

  [[nodiscard]] std::string_view body() const {
    return std::string_view(padded).substr(0, padded.size() - LineBuffer::padding);
  }
};

/// A connection to NATS that keeps itself up. libnats blocks and calls back on its own threads; this is the
/// one place that knows. Every callback here runs on the loop.
class Link : Pinned {
 public:
  /// Each has one subscription at a time.
  enum class Channel : std::uint8_t { replies, stream, tickets };
  using Receiver = std::function<void(const Delivery&)>;

  /// `on_change` is called when the connection comes or goes.
  Link(Loop& loop, SharedSettings settings, Callback on_change);
  ~Link();

  [[nodiscard]] bool is_up() const { return problem_.empty(); }
  /// With no secret in it.
  [[nodiscard]] const std::string& problem() const { return problem_; }
  /// The largest body that the server takes.
  [[nodiscard]] std::size_t largest_body() const { return largest_body_; }

  /// A subject that nobody else uses.
  static std::string new_inbox();
  void listen(Channel channel, const std::string& subject, Receiver receiver);
  /// Calls back after the last message that the server had sent to it.
  void stop_listening(Channel channel, Callback done);
  /// At most once: what is published while the connection is down is dropped.
  void publish(std::string_view subject, std::string_view body, std::string_view reply = {},
               std::string_view message_id = {});
  /// For a message that nothing waits on. It goes behind the next that something does, or in a moment.
  void publish_lazily(std::string_view subject, std::string_view body);
  /// Calls back once the server has all that was published, or after a moment.
  void flush(Callback done);

 private:
  /// In one block, since memory that one thread takes and another frees is slow.
  struct Outgoing {
    /// Offsets in `texts`, each of which ends with a NUL.
    struct Message {
      std::size_t subject, reply, message_id, body;
      int size;
    };
    void add(std::string_view subject, std::string_view body, std::string_view reply,
             std::string_view message_id);

    std::string texts;
    std::vector<Message> messages;
  };
  struct Mailbox;
  class Session;

  void connect();
  void take_state(const std::string& problem, std::size_t largest_body, bool is_closed);
  void send();
  /// Hands all that has been published to the thread, which waits so long for the server to have it.
  void write(std::chrono::milliseconds patience, std::function<void(Link&)> then);
  void receive();

  Callback on_change_;
  std::string problem_ = "it is still connecting";
  std::size_t largest_body_ = 1U << 20U;
  std::array<Receiver, 3> receivers_;
  Outgoing outgoing_;
  Outgoing lazy_;
  /// Filled anew for each message.
  Delivery delivery_;
  bool is_sending_ = false;
  Soon send_soon_;
  Timer lazy_timer_;
  Timer retry_;
  Mailbox& mailbox_;
  /// Only `thread_` uses it.
  std::unique_ptr<Session> session_;
  Background thread_{"poold-nats"};
};

}  // namespace poold::jetstream
