#include "daemon/shared/follower.hpp"

#include "daemon/runtime/shared_pool.hpp"
#include "proto/json_writer.hpp"

namespace poold::jetstream {
namespace {

using namespace std::chrono_literals;

constexpr Duration heartbeat = 500ms;
constexpr Duration longest_silence = 2s;
constexpr Duration follower_tick = 250ms;

}  // namespace

Follower::Follower(Loop& loop, Link& link, Requests& requests, const Names& names,
                   const SharedSettings& settings, Reader reader)
    : link_(link),
      requests_(requests),
      names_(names),
      settings_(settings),
      reader_(std::move(reader)),
      problem_(link.problem()),
      timer_(loop, [this] { tick(); }) {
  timer_.after(follower_tick);
}

std::string Follower::problem(std::string_view why) const {
  return cat("cannot use NATS: ", !link_.is_up() ? link_.problem() : !problem_.empty() ? problem_ : why);
}

Error Follower::unreachable(std::string_view why) const {
  return {ErrorKind::store_failed, cat("pool ", names_.pool, ' ', problem(why))};
}

void Follower::restart() {
  consumer_inbox_.clear();
  const std::int64_t number = ++try_number_;
  next_try_ = MonoTime::max();
  if (!link_.is_up()) return set_problem(link_.problem());
  provision(requests_, names_, settings_, [this, number](Result<Extent> extent) {
    if (number != try_number_) return;
    next_try_ = mono_now();
    if (const Error* failure = extent.error()) return set_problem(failure->what());
    resume_from(extent.value());
  });
}

void Follower::resume_from(Extent extent) {
  if (origin_ && extent.last < position_) {
    // A new leader may take a moment to apply what it has.
    shorter_since_ = shorter_since_.value_or(mono_now());
    if (mono_now() - *shorter_since_ < 3s) return set_problem("the stream is shorter than it was");
    return start_over("has lost its latest messages");
  }
  shorter_since_.reset();
  if (origin_ && extent.first > after(position_))
    return start_over("was pruned beyond what this daemon had read");
  if (!origin_) begin(extent.first);
  if (extent.first > position_) position_time_.reset();

  end_ = extent.last;
  ordinal_ = 0;
  consumer_inbox_ = Link::new_inbox();
  next_try_ = mono_now() + longest_silence;
  link_.listen(Link::Channel::stream, consumer_inbox_, [this](const Delivery& delivery) { take(delivery); });
  JsonObject config;
  config.add("deliver_subject", consumer_inbox_).add("deliver_policy", "by_start_sequence");
  config.add("opt_start_seq", position_time_ ? position_ : after(position_)).add("ack_policy", "none");
  config.add("flow_control", true).add("idle_heartbeat", std::chrono::nanoseconds(heartbeat).count());
  config.add("num_replicas", 1)
      .add("mem_storage", true)
      .add("name", consumer_inbox_.substr(consumer_inbox_.find('.') + 1));
  requests_.ask(
      cat("$JS.API.CONSUMER.CREATE.", names_.stream, consumer_inbox_.substr(consumer_inbox_.find('.'))),
      JsonObject().add("stream_name", names_.stream).add("config", config).text(),
      [this, number = try_number_](const Reply& made) {
        if (number != try_number_) return;
        if (!made) return set_problem(made.why);
        wake_waiters();
      });
}

void Follower::begin(Sequence origin) {
  origin_ = origin;
  position_ = Sequence{raw(origin) - 1};
  after_gap_ = Sequence::none;
  position_time_.reset();
  reader_.begin(origin);
}

void Follower::start_over(std::string_view why) {
  log::write(log::Level::error, cat("the stream ", names_.stream, ' ', why, "; reading it again"),
             {.pool = names_.pool});
  origin_.reset();
  is_loaded_ = false;
  for (Waiter& waiter : waiters_) waiter = {mono_now(), waiter.patience, std::move(waiter.done)};
  set_problem("the stream is being read again");
  restart();
}

void Follower::take(const Delivery& delivery) {
  // What an earlier try's consumer had sent may still come.
  const std::string_view consumer = std::string_view(consumer_inbox_).substr(consumer_inbox_.find('.') + 1);
  const bool is_control = delivery.sequence == Sequence::none;
  if (consumer_inbox_.empty() ||
      (is_control ? delivery.subject : delivery.reply).find(consumer) == std::string::npos)
    return;
  next_try_ = delivery.read_at + longest_silence;
  if (is_control) {
    if (!delivery.reply.empty()) link_.publish(delivery.reply, "");
    if (delivery.reply.empty() && delivery.ordinal != ordinal_) restart();
    return;
  }
  if (delivery.ordinal != ++ordinal_) return restart();
  if (!continues(delivery)) return;
  position_ = delivery.sequence;
  position_time_ = delivery.stored_at;
  last_progress_ = delivery.read_at;
  reader_.take(delivery);
  if (!waiters_.empty() || !problem_.empty()) wake_waiters();
}

/// Whether it is news that follows from what was read.
bool Follower::continues(const Delivery& delivery) {
  if (delivery.sequence == position_ && position_time_ && delivery.stored_at != position_time_)
    start_over("no longer has the messages that this daemon read");
  if (!origin_ || delivery.sequence <= position_) return false;
  // A restart finds out whether a gap is pruning. One that is met again is a message that someone deleted.
  if (delivery.sequence == after(position_) ||
      std::exchange(after_gap_, delivery.sequence) == delivery.sequence)
    return true;
  restart();
  return false;
}

void Follower::catch_up(Duration patience, Done done) {
  // Once it has been out of reach for that long, nobody need wait to learn so.
  if (!is_reachable() && steady_for() > patience && mono_now() - last_progress_ > patience) {
    const Error error = unreachable();
    return done(&error);
  }
  waiters_.push_back({mono_now(), patience, std::move(done)});
  ask_extent();
}

void Follower::ask_extent() {
  const auto needs_goal = [](const Waiter& waiter) { return !waiter.goal; };
  if (is_asking_ || !origin_ || std::ranges::none_of(waiters_, needs_goal)) return;
  is_asking_ = true;
  for (Waiter& waiter : waiters_) waiter.is_asked = true;
  find_extent(requests_, names_, [this](Result<Extent> extent) {
    is_asking_ = false;
    if (extent.error() != nullptr) return;
    for (Waiter& waiter : waiters_) {
      if (waiter.is_asked && !waiter.goal) waiter.goal = extent.value();
    }
    wake_waiters();
    ask_extent();
  });
}

void Follower::wake_waiters() {
  if (!consumer_inbox_.empty() && position_ >= end_) {
    is_loaded_ = true;
    set_problem("");
  }
  ask_extent();
  std::list<Waiter> ready;
  for (auto waiter = waiters_.begin(); waiter != waiters_.end();) {
    const auto next = std::next(waiter);
    if (is_reachable() && waiter->goal && waiter->goal->last <= position_)
      ready.splice(ready.end(), waiters_, waiter);
    waiter = next;
  }
  for (const Waiter& waiter : ready) waiter.done(nullptr);
}

void Follower::tick() {
  timer_.after(follower_tick);
  const MonoTime now = mono_now();
  // A server that is cut off from the others goes on sending heartbeats.
  const bool lags =
      now - last_progress_ > longest_silence && std::ranges::any_of(waiters_, [&](const Waiter& waiter) {
        return waiter.goal && now - waiter.since > longest_silence;
      });
  if (lags && !consumer_inbox_.empty()) last_progress_ = now - longest_silence / 2;
  if (now >= next_try_ || (lags && !consumer_inbox_.empty())) restart();
  ask_extent();

  std::vector<Done> late;
  waiters_.remove_if([&](Waiter& waiter) {
    const bool is_reading = waiter.patience >= SharedPool::deadline && now - last_progress_ < follower_tick &&
                            (waiter.goal || !is_loaded_);
    if (is_reading) waiter.since = now;
    if (now - waiter.since < waiter.patience) return false;
    late.push_back(std::move(waiter.done));
    return true;
  });
  const Error error = unreachable("JetStream does not answer");
  for (const Done& done : late) done(&error);
}

void Follower::set_problem(const std::string& problem) {
  if (problem == problem_) return;
  const bool was_reachable = std::exchange(problem_, problem).empty();
  if (problem.empty()) {
    log::write(log::Level::info, "connected to NATS", {.pool = names_.pool});
  } else {
    log::write(log::Level::warn, cat("cannot use NATS: ", problem), {.pool = names_.pool});
  }
  if (was_reachable == problem.empty()) return;
  changed_at_ = mono_now();
  reader_.on_change();
}

}  // namespace poold::jetstream
