#pragma once

#include <list>

#include "daemon/runtime/journal.hpp"
#include "daemon/runtime/ledger.hpp"
#include "daemon/runtime/order.hpp"

namespace poold {

/// Gives jobs their ids and puts them in the next commit. They join their queues when that succeeds.
class Intake : Pinned {
 public:
  struct Receipt {
    JobId id{};
    /// The id is that of the job that already held the key.
    bool duplicate = false;
  };

  /// What the store said of the finished jobs that an order is to follow.
  using Parents = std::unordered_map<JobId, Standing>;

  /// How to have an order that must wait tried again, for as long as its sender is there.
  struct Retry {
    const Callback& call;
    std::weak_ptr<const void> sender;
  };

  explicit Intake(Engine& engine) : engine_(engine) {}

  void start_from(JobId next_id) { next_id_ = reserved_ = requested_ = next_id; }
  [[nodiscard]] JobId next_id() const { return next_id_; }

  /// Accepts the whole order, adding a receipt for each job. Throws Error if it is refused. Returns false,
  /// having done nothing, if it must wait: it then calls `retry`, once, when it is worth trying again.
  bool accept(const Order& order, const Caller& caller, bool block, const Parents& parents,
              std::vector<Receipt>& receipts, const Retry& retry);

  /// For an order that a shared pool is to accept. Throws and waits as `accept` does.
  bool may_share(const Order& order, bool block, const Retry& retry);
  /// The submission that the last job joined.
  [[nodiscard]] SubmissionRef last_submission() const { return last_.lock(); }

  /// Admits the jobs of a commit, or withdraws them.
  void settle(const Changes& changes, bool failed);
  /// For each commit to the disk.
  void note_refusals(const Changes& changes, bool failed);
  void wake_blocked();
  /// Lets the next daemon go on from the next id rather than from the end of the reserve.
  void return_unused_ids();

 private:
  struct Need {
    Pool* pool = nullptr;
    std::int64_t jobs = 0;
    Bytes bytes = 0;

    [[nodiscard]] bool fits_beside(const Need& ahead) const;
    [[nodiscard]] bool fits(std::int64_t waiting_jobs, Bytes waiting_bytes) const;
  };
  struct Blocked {
    Need need;
    Callback retry;
    std::weak_ptr<const void> sender;
  };

  /// Fills `needs_`. Gives up, naming its journal, at a key whose holder may yet be refused.
  Journal* measure(const Order& order);
  bool has_room(bool block, const Retry& retry);
  bool has_ids(std::int64_t count);
  void reserve_ids(std::int64_t count);
  void check_parents(const Spec& spec, const Caller& caller, const Parents& parents);
  std::optional<JobId> failed_parent(const Spec& spec, const Parents& parents);
  std::optional<JobId> key_holder(const Spec& spec);
  void append(const Order::Item& item, JobId id);

  Engine& engine_;
  JobId next_id_{1};
  /// Jobs that are not durable leave no trace on disk, so their ids are reserved there ahead of use.
  JobId reserved_{1};
  JobId requested_{1};
  Ledger::Entry* refused_ = nullptr;
  std::vector<Need> needs_;
  std::list<Blocked> blocked_;
  std::weak_ptr<const Submission> last_;
};

}  // namespace poold
