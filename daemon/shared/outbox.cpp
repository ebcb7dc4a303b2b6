#include "daemon/shared/outbox.hpp"

#include "common/random.hpp"

namespace poold::jetstream {
namespace {

constexpr Duration outbox_tick = std::chrono::milliseconds{200};
/// Whoever wants one record must fetch its whole message.
constexpr std::size_t gathered_size = 32U << 10U;
/// The server's answer matters only when it refuses, and costs a fifth of a job. So in a steady flow, only so
/// many jobs in the window ask for one at their first try.
constexpr std::int64_t answered_jobs = 16;

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return cat(name.data(), '/', ::getpid());
}

}  // namespace

Outbox::Outbox(Loop& loop, Link& link, Requests& requests, const Follower& follower, const Names& names,
               Duration lease)
    : link_(link),
      requests_(requests),
      follower_(follower),
      names_(names),
      envelope_(cat(R"({"host":)", to_json(host_name()), R"(,"lease":)", to_json(lease), R"(,"records":[)")),
      id_prefix_(random_hex(6) + '.'),
      gather_soon_(loop, [this] { send_gathered(); }),
      timer_(loop, [this] { tick(); }) {}

void Outbox::send_job(std::string body, Then<Effect> then) {
  add({.is_job = true, .body = std::move(body), .then = std::move(then)});
}

void Outbox::send_record(const JsonObject& record, Then<Effect> then) {
  add({.body = cat(envelope_, record.text(), "]}"), .then = std::move(then)});
}

void Outbox::send_lasting(std::string_view record, std::function<void(Sequence)> stored) {
  if (gathered_.size() + record.size() >= std::min(gathered_size, largest_record())) send_gathered();
  append_all(gathered_, gathered_.empty() ? "" : ",", record);
  gathered_for_.push_back(std::move(stored));
  gather_soon_.request();
}

void Outbox::send_gathered() {
  if (gathered_.empty()) return;
  add({.is_lasting = true,
       .body = cat(envelope_, gathered_, "]}"),
       .then = [all = std::exchange(gathered_for_, {})](Result<Effect> effect) {
         if (effect.error() != nullptr) return;
         for (const auto& stored : all) stored(effect.value().sequence);
       }});
  gathered_.clear();
}

void Outbox::add(Outgoing message) {
  const Number number{++last_number_};
  message.since = mono_now();
  Outgoing& added = messages_.emplace_hint(messages_.end(), number, std::move(message))->second;
  if (!timer_.is_set()) timer_.after(outbox_tick);
  if (!added.is_job) return publish(number, added);
  waiting_.push_back(number);
  waiting_bytes_ += std::ssize(added.body);
  fill_window();
}

void Outbox::fill_window() {
  while (!waiting_.empty() && window_jobs_ < 1024 && window_bytes_ < 4 * mib) {
    const auto found = messages_.find(waiting_.front());
    waiting_.pop_front();
    if (found == messages_.end()) continue;
    Outgoing& message = found->second;
    message.is_in_window = true;
    message.since = std::max(message.since, last_success_);
    ++window_jobs_;
    window_bytes_ += std::ssize(message.body);
    waiting_bytes_ -= std::ssize(message.body);
    publish(found->first, message);
  }
  if (!is_full()) room.wake();
}

/// Not while the pool is out of reach, so that a submit which fails then is known not to have been stored.
void Outbox::publish(Number number, Outgoing& message) {
  if (!follower_.is_reachable()) return;
  const bool is_first = ++message.open_tries == 1 && message.why.empty();
  if (is_first && message.is_job && is_flowing_ && window_jobs_ > answered_jobs) {
    message.quiet_until = message.since + Requests::timeout;
    return link_.publish(names_.jobs, message.body, {}, cat(id_prefix_, number));
  }
  message.is_sent = true;
  requests_.ask(
      message.is_job ? names_.jobs : names_.log, message.body,
      [this, number](const Reply& reply) { take_reply(number, reply); }, cat(id_prefix_, number));
}

void Outbox::take_reply(Number number, const Reply& reply) {
  const auto found = messages_.find(number);
  if (found == messages_.end()) return;
  Outgoing& message = found->second;
  message.is_stored = message.is_sent = static_cast<bool>(reply);
  if (reply) return;
  is_flowing_ = false;
  message.why = reply.why;
  if (reply.kind != Reply::Kind::silence) --message.open_tries;
  if (!reply.is_temporary && !message.is_lasting && message.open_tries == 0)
    conclude(number, Error(ErrorKind::store_failed,
                           cat("NATS refused a message for pool ", names_.pool, ": ", reply.why)));
}

void Outbox::note_read(const std::string& message_id, Effect effect) {
  if (!is_own(message_id)) return;
  last_success_ = follower_.last_progress();
  is_flowing_ = true;
  conclude(Number{parse_integer(std::string_view(message_id).substr(id_prefix_.size())).value_or(0)},
           std::move(effect));
}

void Outbox::conclude(Number number, Result<Effect> result) {
  const auto node = messages_.extract(number);
  if (!node) return;
  const Outgoing& message = node.mapped();
  if (message.is_in_window) --window_jobs_;
  if (message.is_job) (message.is_in_window ? window_bytes_ : waiting_bytes_) -= std::ssize(message.body);
  const bool is_read = result.error() == nullptr;
  message.then(std::move(result));
  if (is_read) fill_window();
}

void Outbox::tick() {
  const MonoTime now = mono_now();
  const bool is_down = !follower_.is_reachable() && follower_.steady_for() > SharedPool::deadline;
  std::vector<std::pair<Number, Error>> late;
  for (auto& [number, message] : messages_) {
    // While the stream is being read, a message that only waits its turn is not late.
    const bool waits_its_turn = message.is_stored || (message.open_tries == 0 && message.why.empty());
    const MonoTime since =
        waits_its_turn ? std::max(message.since, follower_.last_progress()) : message.since;
    const bool is_late = now - since > SharedPool::deadline ||
                         (is_down && now - follower_.last_progress() > SharedPool::deadline);
    if (is_late && !message.is_lasting) {
      const Error cause =
          follower_.unreachable(message.why.empty() ? "JetStream does not answer" : message.why);
      late.emplace_back(
          number, message.open_tries == 0
                      ? cause
                      : Error(ErrorKind::timeout, cat(cause.what(), "; this request may yet take effect")));
    } else if (!message.is_sent && now >= message.quiet_until && (message.is_in_window || !message.is_job)) {
      publish(number, message);
    }
  }
  for (const auto& [number, error] : late) conclude(number, error);
  fill_window();
  if (!messages_.empty()) timer_.after(outbox_tick);
}

void Outbox::give_up(const Error& error) {
  gathered_.clear();
  gathered_for_.clear();
  while (!messages_.empty()) conclude(messages_.begin()->first, error);
  fill_window();
}

}  // namespace poold::jetstream
