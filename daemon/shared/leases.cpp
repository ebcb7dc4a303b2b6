#include "daemon/shared/leases.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold::jetstream {
namespace {

using namespace std::chrono_literals;

/// A lease is renewed at each twelfth of its length. Without that, its attempt gets TERM after ten twelfths
/// and KILL after eleven.
constexpr int lease_parts = 12;
constexpr int parts_before_stop = 10;
/// For a job to start here, before it is offered to others again.
constexpr Duration start_patience = 2s;
constexpr Duration missing_handler_delay = 3s;
constexpr Bytes longest_tail = 128 * kib;

}  // namespace

Leases::Leases(Engine& engine, Pool& pool, Link& link, const Names& names, const Follower& follower,
               Index& index, Outbox& outbox, Duration lease)
    : engine_(engine),
      pool_(pool),
      follower_(follower),
      index_(index),
      outbox_(outbox),
      length_(lease),
      tickets_(link, names, [this](const Delivery& delivery) { take(delivery); }),
      timer_(engine.loop, [this] { tick(); }) {
  timer_.after(Duration::zero());
}

bool Leases::takes_jobs() const {
  return engine_.scheduler.takes_new_jobs(pool_) && !index_.pause().holds();
}

void Leases::turn() {
  if (engine_.shutdown.has_begun() && !std::exchange(is_stopping_, true))
    tickets_.stop([this] { has_stopped_ = true; });
  if (!takes_jobs() && tickets_.is_asking()) tickets_.stop([] {});
  if (!takes_jobs()) return release_unstarted(MonoTime::max(), {});
  for (const JobId id : std::exchange(arrived_, {})) consider(id, leases_.at(id));
  const MonoTime now = mono_now();
  if (follower_.is_reachable() && (now >= resume_at_ || pool_.crew.idle() > 0))
    tickets_.want(engine_.scheduler.room_in(pool_, now) - std::ssize(arrived_));
}

void Leases::take(const Delivery& delivery) {
  engine_.dispatcher.wake();
  if (delivery.sequence == Sequence::none) return;
  const Tickets::Ticket ticket{delivery.sequence, delivery.reply};
  auto body = std::make_shared<Submission>();
  try {
    const JobMessage job(parse_body(parser_, delivery.body()));
    body->first = index_.id_of(job.again ? job.again->number : raw(ticket.sequence));
    body->spec = spec_for(job);
    body->add(job.args.text());
  } catch (const std::runtime_error&) {
    return tickets_.discard(ticket);  // The index reports it.
  }
  const JobId id = body->first;
  if (const auto held = leases_.find(id); held != leases_.end()) {
    if (held->second.ticket.sequence != ticket.sequence) return tickets_.hand_back(ticket, 100ms);
    held->second.ticket = ticket;
  } else if (is_stopping_ || engine_.scheduler.jobs().find(id) != nullptr) {
    tickets_.hand_back(ticket, is_stopping_ ? 0s : 1s);
  } else {
    leases_.emplace(id, Lease{.ticket = ticket, .body = std::move(body), .since = delivery.read_at});
    arrived_.push_back(id);
  }
}

SpecRef Leases::spec_for(const JobMessage& job) {
  JobOptions options{.policy = job.options.policy};
  if (!last_spec_ || last_spec_->group->key.handler != job.handler || last_spec_->options != options) {
    Group& group = engine_.catalog().group({job.handler, pool_.name, "", Uid{}, false, Sharing::leased});
    group.mark_used();
    last_spec_ = std::make_shared<const Spec>(Spec{&group, std::move(options)});
  }
  return last_spec_;
}

void Leases::consider(JobId id, Lease& lease) {
  const Entry* entry = index_.find(id);
  if (!follower_.is_loaded() || follower_.position() < lease.ticket.sequence ||
      (entry != nullptr && entry->state == State::storing))
    return arrived_.push_back(id);
  if (entry == nullptr || entry->ticket != lease.ticket.sequence || is_final(entry->state)) {
    tickets_.discard(lease.ticket);
    leases_.erase(id);
    return;
  }
  if (entry->state == State::scheduled && entry->time > wall_now())
    return release(id, entry->time - wall_now());
  if (const Group& group = *lease.body->spec->group; !group.runnable) {
    if (missing_handler() != group.key.handler)
      log::write(log::Level::warn, "this daemon's pool lacks the job's handler, so it is left to others",
                 {id, group.key.handler, pool_.name});
    missing_handler_ = group.key.handler;
    missing_until_ = mono_now() + 3 * missing_handler_delay;
    return release(id, missing_handler_delay);
  }
  if (const Holder* holder = index_.holder_of(id)) return take_over(id, lease, *entry, *holder);
  // More may come than was asked for, as after a limit has been lowered.
  const Now now = read_clocks();
  if (engine_.scheduler.room_in(pool_, now.mono) <= 0) return release(id);
  enter(id, lease, *entry);
  engine_.scheduler.admit(id, {now.mono - std::max(now.wall - entry->time, Duration{}), now.wall});
  lease.stage = Stage::queued;
  engine_.dispatcher.wake();
}

void Leases::enter(JobId id, const Lease& lease, const Entry& entry) {
  engine_.scheduler.reserve(id, lease.body->spec, entry.args_bytes);
  if (entry.attempts > 0) engine_.scheduler.restore_marks(id, entry.marks());
}

/// The job is settled as it would be by the next daemon after a crash.
void Leases::take_over(JobId id, Lease& lease, const Entry& entry, const Holder& holder) {
  // The holder's lease may be longer than this daemon's.
  if (const Duration left = holder.lease_end - std::max(index_.server_time(), wall_now());
      left > Duration::zero())
    return release(id, left);
  // After an outage, the holder has a moment to speak first.
  if (follower_.steady_for() < length_ / 4) return release(id, length_ / lease_parts);
  enter(id, lease, entry);
  const Spec& spec = *lease.body->spec;
  const State state =
      engine_.scheduler.admit_after_crash(id, spec.group->policy(spec.options).on_interrupt, read_clocks());
  Attempt attempt{.number = entry.attempts, .started_at = entry.time, .finished_at = wall_now()};
  attempt.fail(Reason::interrupted,
               cat("the daemon on ", holder.host, " died or was cut off while the job ran"));
  lease.claim = holder.claim;
  send_end(id, lease, state, &attempt, true);
}

void Leases::claim(const Run& run) {
  Lease& lease = leases_.at(run.id);
  lease.stage = Stage::claiming;
  JsonObject record = record_of("start");
  record.add("id", number_of(run.id));
  if (raw(lease.ticket.sequence) != number_of(run.id)) record.add("ticket", lease.ticket.sequence);
  if (run.record.number != 1) record.add("attempt", run.record.number);
  outbox_.send_lasting(record.text(), [this, id = run.id, sent_at = mono_now()](Sequence claim) {
    take_verdict(id, claim, sent_at);
  });
}

void Leases::take_verdict(JobId id, Sequence claim, MonoTime sent_at) {
  Lease& lease = leases_.at(id);
  const Holder* holder = index_.holder_of(id);
  const bool has_won = holder != nullptr && holder->claim == claim;
  Run* run = lease.is_given_up ? nullptr : engine_.dispatcher.find(id);
  lease.claim = claim;
  lease.since = sent_at;
  if (has_won && run != nullptr && takes_jobs() && mono_now() - sent_at < length_ / 2) {
    lease.stage = Stage::running;
    return engine_.dispatcher.start_stored(*run);
  }
  if (run != nullptr) engine_.dispatcher.stop(*run, StopCause::interrupt);
  if (has_won) return send_end(id, lease, State::queued, nullptr);
  lease = {.ticket = lease.ticket, .body = lease.body, .since = mono_now()};
  arrived_.push_back(id);
}

void Leases::conclude(Run& run, State state) {
  const auto found = leases_.find(run.id);
  if (found == leases_.end() || found->second.stage == Stage::claiming) {
    if (found != leases_.end()) found->second.is_given_up = true;
    engine_.scheduler.ended().clear();
    if (!is_final(state)) engine_.scheduler.withdraw(run.id, read_clocks());
    return;
  }
  if (run.output) {
    const Bytes most = std::min(longest_tail, static_cast<Bytes>(outbox_.largest_record() / 8));
    for (const Stream stream : both_streams)
      run.record.detail().output[raw(stream)] = run.output->stream(stream).tail(most);
    engine_.memory_logs.remove(run.id, run.record.number);
  }
  send_end(run.id, found->second, state, run.is_unstarted ? nullptr : &run.record);
}

/// Takes the job out of the scheduler, with what that has decided.
void Leases::send_end(JobId id, Lease& lease, State state, Attempt* attempt, bool is_takeover) {
  const Entry* entry = index_.find(id);
  EndRecord end;
  end.number = number_of(id);
  end.claim = lease.claim;
  end.state = state;
  end.is_takeover = is_takeover;
  if (entry != nullptr) {
    end.previous = entry->last_end;
    end.marks = entry->marks();
    if (attempt == nullptr) --end.marks.attempts;
  }
  if (const Job* job = engine_.scheduler.jobs().find(id)) {
    end.marks = engine_.scheduler.marks_of(id, *job);
    engine_.scheduler.withdraw(id, read_clocks());
  }
  engine_.scheduler.ended().clear();

  std::string record;
  if (attempt == nullptr) {
    record = end.text(nullptr);
  } else {
    if (is_final(state)) attempt->settle_as(state, attempt->finished_at);
    record = end.text(attempt);
    if (record.size() > outbox_.largest_record()) {
      attempt->details.reset();
      attempt->fail(
          Reason::error,
          "its result does not fit in a message; raise the NATS server's max_payload, or return less");
      end.state = State::failed;
      record = end.text(attempt);
    }
    if (!is_takeover) engine_.recorder.log_attempt(id, *lease.body->spec->group, end.state, *attempt);
  }
  lease.stage = Stage::ending;
  outbox_.send_lasting(record, [this, id, is_takeover](Sequence stored) {
    Lease& ended = leases_.at(id);
    const Entry* now = index_.find(id);
    const bool is_taken = now != nullptr && now->state == State::running;
    if (is_takeover && now != nullptr && now->last_end == stored)
      log::write(log::Level::warn, "took the job from a daemon whose lease had run out",
                 {id, now->group->key.handler, pool_.name});
    if (is_taken) return release(id, length_ / lease_parts);
    if (now != nullptr && now->state == State::queued && !is_takeover) return release(id);
    if (now != nullptr && now->state == State::queued) {
      ended = {.ticket = ended.ticket, .body = ended.body, .since = mono_now()};
      return arrived_.push_back(id);
    }
    consider(id, ended);
  });
}

void Leases::cancel(JobId id) {
  const auto found = leases_.find(id);
  if (found == leases_.end() || found->second.stage != Stage::running) return;
  engine_.scheduler.cancel(id, read_clocks());
  engine_.dispatcher.stop(*engine_.dispatcher.find(id), StopCause::cancel);
}

void Leases::release(JobId id, Duration delay) {
  const auto lease = leases_.extract(id);
  if (lease.mapped().stage == Stage::queued) engine_.scheduler.withdraw(id, read_clocks());
  tickets_.hand_back(lease.mapped().ticket, delay);
}

void Leases::release_unstarted(MonoTime arrived_before, Duration delay) {
  if (arrived_.empty() && pool_.leased.waiting() == 0) return;
  std::vector<JobId> ids;
  for (const auto& [id, lease] : leases_) {
    if (lease.stage <= Stage::queued && lease.since < arrived_before) ids.push_back(id);
  }
  sort_ids(ids);
  for (const JobId id : ids) release(id, delay);
  std::erase_if(arrived_, [this](JobId id) { return !leases_.contains(id); });
}

void Leases::abandon_all() {
  release_unstarted(MonoTime::max(), {});
  for (const auto& [id, lease] : std::exchange(leases_, {})) {
    if (Run* run = engine_.dispatcher.find(id)) engine_.dispatcher.stop(*run, StopCause::lost_lease);
  }
}

void Leases::renew(JobId id, Lease& lease, MonoTime now) {
  JsonObject record = record_of("alive");
  record.add("id", number_of(id)).add("claim", lease.claim);
  if (const auto& details = engine_.dispatcher.find(id)->record.details)
    record.add_given("progress", details->progress).add_given("message", details->message.substr(0, 1024));
  lease.is_renewing = true;
  outbox_.send_lasting(record.text(), [this, id, claim = lease.claim, now](Sequence /*stored*/) {
    const auto found = leases_.find(id);
    if (found == leases_.end() || found->second.claim != claim) return;
    const Holder* holder = index_.holder_of(id);
    found->second.is_renewing = false;
    found->second.since = holder != nullptr && holder->claim == claim ? now : MonoTime{};
  });
}

void Leases::tick() {
  const Duration part = length_ / lease_parts;
  timer_.after(std::min<Duration>(part / 2, 500ms));
  const MonoTime now = mono_now();
  const std::int64_t queued = pool_.leased.waiting();
  release_unstarted(now - start_patience, 100ms);
  // Whatever kept them from starting, others should have the next turn.
  if (pool_.leased.waiting() < queued) resume_at_ = now + start_patience;

  std::vector<Run*> cut_off;
  for (auto& [id, lease] : leases_) {
    if (now - lease.since < part) continue;
    if (!lease.is_renewing) tickets_.keep(lease.ticket);
    Run* run = engine_.dispatcher.find(id);
    if (run == nullptr) continue;
    if (lease.stage == Stage::running && !lease.is_renewing) renew(id, lease, now);
    const Duration left = lease.since + part * parts_before_stop - now;
    if (left > Duration::zero()) {
      timer_.no_later_than(now + left);
    } else if (run->stop == StopCause::none || run->kill_grace > part) {
      cut_off.push_back(run);
    }
  }
  for (Run* run : cut_off) {
    run->kill_grace = std::min(run->kill_grace, part);
    engine_.dispatcher.stop(*run, StopCause::lost_lease);
  }
  engine_.dispatcher.wake();
}

}  // namespace poold::jetstream
