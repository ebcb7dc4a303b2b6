#pragma once

#include "daemon/rpc/reply.hpp"
#include "daemon/runtime/intake.hpp"
#include "proto/message_parser.hpp"

namespace poold {

class Connection;

/// One connection's submit and submit_many. Submits do not hold each other up, which is what lets a thousand
/// share a commit. Both return false if the request must wait; the connection's `retry` is called later.
class Submitter : Pinned {
 public:
  Submitter(Engine& engine, Connection& connection) : engine_(engine), connection_(connection) {}

  bool submit(const Message& message, ReplyTo& to);
  bool submit_many(const Message& message, ReplyTo& to);

  /// Whether every job so far is stored or refused. If not, `retry` is called when that is so.
  bool is_settled();
  [[nodiscard]] bool has_unanswered() const { return unsettled_ > 0; }
  [[nodiscard]] bool waits_for_room() const { return waits_for_room_; }

 private:
  /// The plain submits of one commit.
  struct Acks {
    Journal* journal = nullptr;
    std::uint64_t commit = 0;
    std::vector<std::pair<ReplyTo, JobId>> replies;
  };

  /// What does not change from one submit to the next, mostly.
  struct Known {
    std::string text;
    std::optional<Terms> terms;
    bool wait = false;
    bool block = false;
    bool stream = false;
  };

  JsonView learn(const Fields& params);
  void order_each(const Message& message, std::deque<Terms>& terms, bool force_durable);
  bool accept(bool block);
  /// Gets the receipts, or the failure, unless the connection has gone.
  using Shared = std::function<void(const std::vector<Intake::Receipt>&, const Error*)>;
  bool may_share(bool block);
  void share(Shared answer);
  bool submit_shared(ReplyTo& to);
  bool knows_parents();
  void acknowledge(Journal& journal, ReplyTo& to, JobId id);
  /// Counts a submit as unsettled until what this returns is called.
  Done settling(Done done);
  void reply_when_settled(Journal& journal, ReplyTo& to, std::string result);

  Engine& engine_;
  Connection& connection_;
  Known known_;
  std::string scratch_;
  Order order_;
  std::vector<Intake::Receipt> receipts_;
  std::shared_ptr<Acks> acks_;
  std::int64_t unsettled_ = 0;
  bool settling_awaited_ = false;
  bool waits_for_room_ = false;

  std::optional<Result<Intake::Parents>> parents_;
  std::shared_ptr<void> failure_memory_;
};

}  // namespace poold
