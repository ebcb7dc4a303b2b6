#pragma once

#include "daemon/shared/link.hpp"

namespace poold::jetstream {

/// Asks JetStream for jobs' messages, and answers for each. It gives a message to one daemon at a time, and
/// to another if no answer comes within the lease.
class Tickets : Pinned {
 public:
  /// What an answer is addressed to.
  struct Ticket {
    Sequence sequence{};
    std::string answer_to;
  };

  Tickets(Link& link, const Names& names, std::function<void(const Delivery&)> take);

  /// Sees to it that so many are asked for.
  void want(std::int64_t count);
  [[nodiscard]] bool is_asking() const { return !inbox_.empty(); }
  /// The server may have forgotten the requests.
  void forget_requests();
  /// Takes back the requests, and calls back once no more can come.
  void stop(Callback stopped);

  /// Its job has no more use for it.
  void discard(const Ticket& ticket) { link_.publish_lazily(ticket.answer_to, "+ACK"); }
  void keep(const Ticket& ticket) { link_.publish(ticket.answer_to, "+WPI"); }
  void hand_back(const Ticket& ticket, Duration delay = {});

 private:
  struct Request {
    std::int64_t count = 0;
    MonoTime expiry;
  };

  void receive(const Delivery& delivery);
  void withdraw(std::map<std::int64_t, Request>::iterator request);

  Link& link_;
  std::string subject_;
  /// Empty while nothing is wanted.
  std::string inbox_;
  std::function<void(const Delivery&)> take_;
  /// By the number in the reply's subject. The server fills the oldest first.
  std::map<std::int64_t, Request> requests_;
  std::int64_t last_number_ = 0;
  std::int64_t asked_ = 0;
};

}  // namespace poold::jetstream
