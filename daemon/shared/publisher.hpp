#pragma once

#include "daemon/shared/archive.hpp"
#include "daemon/shared/outbox.hpp"

namespace poold::jetstream {

/// Puts jobs in the stream: new ones, and old ones again.
class Publisher : Pinned {
 public:
  using Receipts = std::vector<Intake::Receipt>;

  Publisher(const Link& link, Follower& follower, Index& index, Outbox& outbox, Archive& archive)
      : link_(link), follower_(follower), index_(index), outbox_(outbox), archive_(archive) {}

  /// As in SharedPool.
  void submit(const Order& order, const SharedPool::ScheduleRun* run, Then<Receipts> then);
  /// Retries the failed and cancelled ones; or, if not `is_retry`, moves the waiting ones to the stream's
  /// end. Gives their number.
  void reissue(std::vector<JobId> ids, bool is_retry, std::int64_t so_far, Then<std::int64_t> then);

 private:
  struct Draft;

  void publish(const std::shared_ptr<Draft>& draft);
  void take_part(const std::shared_ptr<Draft>& draft, Result<Effect> effect);
  std::string message_again(JobId id, const Entry& entry, const Delivery& earlier, bool is_retry);

  const Link& link_;
  Follower& follower_;
  Index& index_;
  Outbox& outbox_;
  Archive& archive_;
};

}  // namespace poold::jetstream
