#pragma once

#include "daemon/shared/outbox.hpp"
#include "daemon/shared/tickets.hpp"

namespace poold::jetstream {

/// The jobs that JetStream has handed to this daemon, from the ticket to the outcome.
///
///   arrived -> queued -> claiming -> running -> ending
///
/// A job is `queued` in this daemon's scheduler, which decides when it starts and what its failure leads to.
class Leases : Pinned {
 public:
  Leases(Engine& engine, Pool& pool, Link& link, const Names& names, const Follower& follower, Index& index,
         Outbox& outbox, Duration lease);

  // As in SharedPool.
  SubmissionRef body_of(JobId id) { return leases_.at(id).body; }
  void claim(const Run& run);
  void conclude(Run& run, State state);
  void turn();

  void cancel(JobId id);
  void note_reconnection() { tickets_.forget_requests(); }
  /// The stream has begun again, and what runs here is no longer in it.
  void abandon_all();
  [[nodiscard]] bool is_settled() const { return leases_.empty() && has_stopped_; }
  /// A handler that jobs have lately asked for and this daemon lacks, or empty.
  [[nodiscard]] std::string missing_handler() const {
    return mono_now() < missing_until_ ? missing_handler_ : "";
  }

 private:
  enum class Stage : std::uint8_t { arrived, queued, claiming, running, ending };
  struct Lease {
    Tickets::Ticket ticket;
    SubmissionRef body;
    Stage stage = Stage::arrived;
    /// The other daemons know that this one was alive at this time. Before a claim, when the ticket came.
    MonoTime since;
    Sequence claim{};
    bool is_renewing = false;
    /// Its run ended before the claim was heard of.
    bool is_given_up = false;
  };

  void take(const Delivery& delivery);
  SpecRef spec_for(const JobMessage& job);
  /// Queues the job, or answers the ticket, or leaves it until more is known.
  void consider(JobId id, Lease& lease);
  void enter(JobId id, const Lease& lease, const Entry& entry);
  void take_over(JobId id, Lease& lease, const Entry& entry, const Holder& holder);
  void take_verdict(JobId id, Sequence claim, MonoTime sent_at);
  void send_end(JobId id, Lease& lease, State state, Attempt* attempt, bool is_takeover = false);
  void release(JobId id, Duration delay = {});
  void release_unstarted(MonoTime arrived_before, Duration delay);
  [[nodiscard]] bool takes_jobs() const;
  void renew(JobId id, Lease& lease, MonoTime now);
  void tick();

  Engine& engine_;
  Pool& pool_;
  const Follower& follower_;
  Index& index_;
  Outbox& outbox_;
  Duration length_;
  Tickets tickets_;
  MessageParser parser_;

  std::unordered_map<JobId, Lease> leases_;
  /// Those that are `arrived`, in the order in which they did.
  std::vector<JobId> arrived_;
  SpecRef last_spec_;
  MonoTime resume_at_;
  std::string missing_handler_;
  MonoTime missing_until_;
  bool is_stopping_ = false;
  bool has_stopped_ = false;
  Timer timer_;
};

}  // namespace poold::jetstream
