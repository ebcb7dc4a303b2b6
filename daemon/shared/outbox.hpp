#pragma once

#include "daemon/shared/follower.hpp"
#include "daemon/shared/index.hpp"

namespace poold::jetstream {

/// Publishes each message until the follower reads it back, and tells its sender what it did. It has the
/// same id each time, so that the server stores it once.
class Outbox : Pinned {
 public:
  Outbox(Loop& loop, Link& link, Requests& requests, const Follower& follower, const Names& names,
         Duration lease);

  /// These two give up after a while. Jobs go a window at a time, so that records can pass them.
  void send_job(std::string body, Then<Effect> then);
  void send_record(const JsonObject& record, Then<Effect> then);
  /// For a record about an attempt. It shares a message with others, and is tried for as long as it takes.
  void send_lasting(std::string_view record, std::function<void(Sequence)> stored);

  [[nodiscard]] bool is_own(const std::string& message_id) const {
    return message_id.starts_with(id_prefix_);
  }
  /// For every message that the follower reads.
  void note_read(const std::string& message_id, Effect effect);
  /// Now, rather than in a moment.
  void send_again() { timer_.after(Duration::zero()); }
  /// Fails all that can fail, and drops the rest.
  void give_up(const Error& error);

  [[nodiscard]] std::size_t largest_record() const {
    return link_.largest_body() - std::min(link_.largest_body(), envelope_.size() + 2);
  }
  [[nodiscard]] bool is_full() const { return waiting_.size() > 4096 || waiting_bytes_ > 8 * mib; }
  [[nodiscard]] bool is_empty() const { return messages_.empty() && gathered_.empty(); }
  /// Woken when it is no longer full.
  WaitingList room;

 private:
  enum class Number : std::int64_t {};
  struct Outgoing {
    bool is_job = false;
    bool is_lasting = false;
    std::string body;
    Then<Effect> then;
    MonoTime since;
    /// Tries that the server has not said that it refused.
    int open_tries = 0;
    bool is_in_window = false;
    /// A request is out, or the server has said that it has the message.
    bool is_sent = false;
    bool is_stored = false;
    /// Until then, a try that asked for no answer may still be read back.
    MonoTime quiet_until;
    std::string why;
  };

  void add(Outgoing message);
  void fill_window();
  void publish(Number number, Outgoing& message);
  void take_reply(Number number, const Reply& reply);
  void conclude(Number number, Result<Effect> result);
  void send_gathered();
  void tick();

  Link& link_;
  Requests& requests_;
  const Follower& follower_;
  const Names& names_;
  /// What a message of records begins with.
  std::string envelope_;
  std::string id_prefix_;

  std::map<Number, Outgoing> messages_;
  std::int64_t last_number_ = 0;
  std::deque<Number> waiting_;
  Bytes waiting_bytes_ = 0;
  std::int64_t window_jobs_ = 0;
  Bytes window_bytes_ = 0;
  MonoTime last_success_;
  /// The last that was heard of a message is that it was stored.
  bool is_flowing_ = false;

  std::string gathered_;
  std::vector<std::function<void(Sequence)>> gathered_for_;
  Soon gather_soon_;
  Timer timer_;
};

}  // namespace poold::jetstream
