// What each message in the stream does. One that has lost a race does nothing.

#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/job_options.hpp"
#include "daemon/shared/index.hpp"

namespace poold::jetstream {
namespace {

Duration lease_in(const Fields& message) {
  return message.require("lease", [](JsonView seconds) { return parse_duration(seconds.scalar()); });
}

}  // namespace

void Index::apply(const Delivery& message, Arrival arrival, const std::function<void(Effect)>& tell_sender) {
  now_ = message.stored_at;
  heard_at_ = message.read_at;
  is_news_ = arrival.is_news;
  is_own_ = arrival.is_own;
  effect_ = {message.sequence};
  try {
    const Message& parsed = parse_body(parser_, message.body());
    if (arrival.is_job) {
      apply_job(JobMessage(parsed), message.body().size());
    } else {
      apply_log(Fields(parsed.members));
    }
  } catch (const std::runtime_error& problem) {
    set_aside(problem.what());
  }
  tell_sender(std::move(effect_));
  for (const JobId id : std::exchange(halted_, {})) {
    if (Entry* entry = find(id); entry != nullptr && entry->is_waiting())
      end_job(id, *entry, State::cancelled, {});
  }
}

void Index::set_aside(std::string_view why) {
  ++set_aside_;
  log::write(log::Level::warn,
             cat("set aside message ", effect_.sequence, " of the stream, which cannot be read: ", why),
             {.pool = pool_.name});
}

void Index::note_void(Sequence message, Sequence cause) {
  if (cause < message) voids_[message] = cause;
}

void Index::apply_job(const JobMessage& job, std::size_t bytes) {
  if (job.again) return reissue(job, bytes);
  const JobId id = id_of(raw(effect_.sequence));
  if (const SharedPool::ScheduleRun* last = job.run ? last_run(job.run->name) : nullptr;
      last != nullptr && last->fired_at >= job.run->due && last->stands_at(job.run->fired_at)) {
    effect_.receipts.push_back({last->job, true});
    return note_void(effect_.sequence, Sequence{number_of(last->job)});
  }
  if (job.run) (runs_[job.run->name] = *job.run).job = id;
  const Entry& entry = insert(id, job, bytes);
  if (job.batch_is_open && entry.group->batch != nullptr) open_batch(*entry.group->batch);
  const Part part{id, job.options.due, job.batch_is_halted};
  if (job.order.empty()) return admit(part);
  OpenOrder& order = orders_[job.order];
  order.parts.push_back(part);
  order.last_heard = heard_at_;
}

Entry& Index::insert(JobId id, const JobMessage& job, std::size_t bytes) {
  Group& group = group_of(job.handler, job.batch, job.owner);
  Entry& entry = entries_.insert(id, {.group = &group,
                                      .ticket = effect_.sequence,
                                      .time = now_,
                                      .args_bytes = static_cast<std::uint32_t>(job.args.text().size())});
  add_bytes(entry, bytes);
  group.count([&](Tally& tally) {
    ++tally[State::storing];
    tally.waiting_bytes += entry.args_bytes;
  });
  if (!job.options.key.empty())
    keys_[id] = {key_name(job.owner, job.handler, job.options.key), job.options.key_for};
  return entry;
}

void Index::admit(const Part& part) {
  Entry& entry = *find(part.id);
  if (const auto key = keys_.find(part.id); key != keys_.end()) {
    if (const std::optional<JobId> holder = key_holder(key->second.name, now_)) {
      effect_.receipts.push_back({*holder, true});
      note_void(entry.ticket, find(*holder)->ticket);
      return drop(part.id);
    }
    holds_[key->second.name] = {part.id};
  }
  effect_.receipts.push_back({part.id, false});
  if (part.is_halted) halted_.push_back(part.id);
  make_wait(part.id, entry, part.due);
}

void Index::reissue(const JobMessage& job, std::size_t bytes) {
  const Reissue& again = *job.again;
  if (again.number < 1 || again.number >= raw(effect_.sequence))
    throw Invalid("again: it names no earlier job");
  const JobId id = id_of(again.number);
  Entry* entry = find(id);
  // It finished and was trimmed while this message was on its way.
  if (entry == nullptr && knows_trim_) return note_void(effect_.sequence, floor_);
  if (entry == nullptr) {  // This daemon began to read after its first message.
    entry = &insert(id, job, bytes);
  } else if (entry->ticket != again.ticket || entry->last_end != again.last_end ||
             !(again.is_retry ? entry->state > State::succeeded : entry->is_waiting())) {
    return note_void(effect_.sequence, entry->ticket);
  }
  set_unclaimed(*entry, false);
  entry->ticket = effect_.sequence;
  entry->last_end = again.last_end;
  entry->attempts = again.marks.attempts;
  entry->failures = again.marks.failures;
  entry->crashes = static_cast<std::uint8_t>(again.marks.crashes);
  entry->has_outcome = entry->cancelling = entry->is_forgotten = false;
  if (const auto key = keys_.find(id); key != keys_.end() && again.holds_key) holds_[key->second.name] = {id};
  if (!entry->is_waiting()) make_wait(id, *entry, again.marks.due);
  if (is_news_ && again.is_retry && entry->group->batch != nullptr)
    engine_.batches.set_halted(*entry->group->batch, false);
  effect_.count = 1;
}

void Index::apply_log(const Fields& message) {
  for (const JsonView record : message.require("records", [](JsonView list) { return list.items(); })) {
    try {
      const auto members = record.members();
      apply_record(Fields(members), message, record.text().size());
    } catch (const std::runtime_error& problem) {
      set_aside(problem.what());
    }
  }
}

void Index::apply_record(const Fields& record, const Fields& message, std::size_t bytes) {
  const std::string kind = record.string("do").value_or("");
  if (kind == "start") return start(record, message, bytes);
  if (kind == "end") return end_attempt(record, bytes);
  if (kind == "alive") return renew(record, message, bytes);
  if (kind == "cancel" || kind == "forget") return change_jobs(record, kind == "cancel");
  if (kind == "commit" || kind == "abort") return close_order(record, kind == "commit");
  if (kind == "trim") return trim(record);
  if (kind == "feed" || kind == "halt" || kind == "close") return change_batch(kind, record);
  if (kind != "pause") throw Invalid(cat("do: there is no record ", quote(kind)));
  pause_ = read_pause(record);
  pause_set_by_ = effect_.sequence;
  if (is_news_) engine_.events.of_shared_pause(pool_, pause_.holds());
}

/// No job's state follows from these, so they may depend on the daemon that reads them.
void Index::change_batch(std::string_view kind, const Fields& record) {
  const auto owner = static_cast<Uid>(record.integer("owner", 0, UINT32_MAX).value_or(0));
  Batch* batch = engine_.catalog().find_batch(owner, record.require("batch", read_name));
  if (batch == nullptr) return;
  if (kind == "feed") {
    note_feeder(*batch);
  } else if (kind == "close") {
    engine_.batches.set_open(*batch, false);
  } else if (is_news_ && !is_own_ && engine_.watchers.has_feeder(*batch)) {
    engine_.batches.set_halted(*batch, true);
    listener_.on_halt(*batch);
  }
}

void Index::open_batch(Batch& batch) const {
  // A halt that this daemon remembers was of an earlier feeder's run.
  if (is_news_ && !is_own_ && !engine_.watchers.has_feeder(batch)) engine_.batches.set_halted(batch, false);
  batch.open = true;
  note_feeder(batch);
}

void Index::note_feeder(Batch& batch) const {
  batch.fed_elsewhere_until = is_own_ ? WallTime{} : now_ + feeder_life;
}

void Index::start(const Fields& record, const Fields& message, std::size_t bytes) {
  const JobId id = id_of(raw(record.require("id", read_sequence)));
  Holder holder{effect_.sequence, now_ + lease_in(message), message.require("host", read_name)};
  Entry* entry = find(id);
  if (entry == nullptr || !entry->is_waiting() ||
      entry->ticket != record.read("ticket", read_sequence).value_or(Sequence{number_of(id)}) ||
      record.integer("attempt", 1, 1 << 26).value_or(1) != entry->attempts + 1)
    return;
  if (is_news_) engine_.meter.count_start(*entry->group, std::max(now_ - entry->time, Duration{}));
  ++entry->attempts;
  entry->time = now_;
  add_bytes(*entry, bytes);
  set_state(id, *entry, State::running);
  holders_[id] = std::move(holder);
}

void Index::renew(const Fields& record, const Fields& message, std::size_t bytes) {
  const auto holder = holders_.find(id_of(raw(record.require("id", read_sequence))));
  if (holder == holders_.end() || holder->second.claim != record.require("claim", read_sequence)) return;
  holder->second.lease_end = now_ + lease_in(message);
  add_bytes(*find(holder->first), bytes);
  holder->second.progress =
      record.read("progress", [](JsonView value) { return std::clamp(value.number(), 0.0, 1.0); });
  holder->second.message = record.string("message").value_or("");
}

void Index::end_attempt(const Fields& record, std::size_t bytes) {
  const EndRecord end(record);
  const JobId id = id_of(end.number);
  const Holder* holder = holder_of(id);
  if (holder == nullptr || holder->claim != end.claim || (end.is_takeover && now_ < holder->lease_end))
    return;
  Entry& entry = *find(id);
  add_bytes(entry, bytes);
  entry.attempts = end.marks.attempts;
  entry.failures = end.marks.failures;
  entry.crashes = static_cast<std::uint8_t>(end.marks.crashes);
  if (record["outcome"]) entry.last_end = effect_.sequence;

  Attempt attempt =
      (is_news_ ? EndRecord::read_attempt(record) : std::nullopt).value_or(Attempt{.number = entry.attempts});
  if (attempt.started_at) engine_.meter.count_attempt(*entry.group, attempt);
  for (const Stream stream : both_streams) {
    if (!attempt.details || attempt.details->output[raw(stream)].total == 0) continue;
    engine_.watchers.of_job(id, *entry.group, [&](Watcher& watcher) {
      watcher.on_tail(id, stream, attempt.details->output[raw(stream)]);
    });
  }
  // The cancel came first in the stream, and its sender has been told that it took effect.
  if (entry.cancelling || is_final(end.state)) {
    entry.has_outcome = static_cast<bool>(record["outcome"]);
    return end_job(id, entry, entry.cancelling ? State::cancelled : end.state, std::move(attempt));
  }
  make_wait(id, entry, end.marks.due);
  if (is_news_) engine_.recorder.announce_attempt_end(id, *entry.group, entry.state, attempt);
}

void Index::end_job(JobId id, Entry& entry, State state, Attempt outcome) {
  entry.time = now_;
  set_state(id, entry, state);
  if (holds_key(id, now_)) {
    const Key& key = keys_.at(id);
    holds_[key.name].until = state == State::succeeded ? now_ + key.after_success : WallTime::min();
  }
  if (!is_news_) return set_unclaimed(entry, state == State::failed);
  outcome.settle_as(state, now_);
  const Ended ended{id,
                    std::make_shared<const Spec>(Spec{entry.group}),
                    entry.args_bytes,
                    entry.attempts,
                    state,
                    outcome.reason};
  set_unclaimed(entry, state == State::failed && !engine_.recorder.is_claimed(ended));
  engine_.recorder.announce_end(ended, outcome);
}

void Index::change_jobs(const Fields& record, bool cancel) {
  std::vector<JobId> ids;
  for (const JsonView number : record.require("ids", [](JsonView list) { return list.items(); }))
    ids.push_back(id_of(raw(read_sequence(number))));
  for (const JobId id : ids) {
    Entry* entry = find(id);
    if (entry == nullptr || !entry->is_shown() || is_final(entry->state) == cancel ||
        (cancel && entry->cancelling))
      continue;
    ++effect_.count;
    if (!cancel) {
      entry->is_forgotten = true;
      set_unclaimed(*entry, false);
    } else if (entry->is_waiting()) {
      end_job(id, *entry, State::cancelled, {});
    } else {
      entry->cancelling = true;
      listener_.on_cancel(id);
    }
  }
}

void Index::close_order(const Fields& record, bool commit) {
  const auto order = orders_.extract(record.require("order", read_name));
  if (!order) return;
  for (const Part& part : order.mapped().parts) {
    if (commit) {
      admit(part);
    } else {
      drop(part.id);
    }
  }
}

}  // namespace poold::jetstream
