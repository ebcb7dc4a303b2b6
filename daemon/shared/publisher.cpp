#include "daemon/shared/publisher.hpp"

#include "common/random.hpp"

namespace poold::jetstream {

struct Publisher::Draft {
  struct Job {
    std::string message;
    /// The full name of its key, if it has one.
    std::string key;
    std::optional<Intake::Receipt> receipt;
    /// Of its message, once that is in the stream.
    Sequence sequence{};
  };

  void fail(const Error& error) {
    if (then) std::exchange(then, nullptr)(error);
  }

  void fail_as_aborted() {
    fail({ErrorKind::store_failed, "the jobs took too long to reach NATS, and none was accepted"});
  }

  /// `admitted` has a receipt for each job that was published, in the order of the stream.
  void succeed(const Receipts& admitted) {
    if (admitted.size() != published) return fail_as_aborted();
    std::vector<Job*> sent;
    for (Job& job : jobs) {
      if (!job.receipt) sent.push_back(&job);
    }
    std::ranges::sort(sent, {}, &Job::sequence);
    for (std::size_t i = 0; i < sent.size(); ++i) sent[i]->receipt = admitted[i];
    Receipts receipts;
    for (const Job& job : jobs) receipts.push_back(*job.receipt);
    std::exchange(then, nullptr)(std::move(receipts));
  }

  std::vector<Job> jobs;
  /// Empty for a lone job, which needs no commit.
  std::string order;
  std::size_t published = 0;
  std::size_t unread = 0;
  Then<Receipts> then;
};

void Publisher::submit(const Order& order, const SharedPool::ScheduleRun* run, Then<Receipts> then) {
  // Room for what a retry adds.
  const std::size_t largest = link_.largest_body() - std::min<std::size_t>(link_.largest_body(), 512);
  const auto draft = std::make_shared<Draft>(
      Draft{.order = order.items().size() > 1 ? random_hex(8) : "", .then = std::move(then)});
  bool meets_a_held_key = false;
  for (const Order::Item& item : order.items()) {
    Group& group = *item.terms->spec->group;
    JobMessage message;
    message.handler = group.key.handler;
    message.owner = group.key.owner;
    message.batch = group.key.batch;
    message.batch_is_open = group.batch != nullptr && group.batch->open;
    message.batch_is_halted = group.batch != nullptr && group.batch->halted;
    message.options_text = JsonView(item.terms->options_text);
    message.args = JsonView(item.args);
    message.order = draft->order;
    if (run != nullptr) message.run = *run;
    Draft::Job& job = draft->jobs.emplace_back(Draft::Job{message.text()});
    if (job.message.size() > largest) {
      const Error error(
          ErrorKind::too_large,
          cat("args: a job in a shared pool must fit in a NATS message of ",
              format_size(static_cast<Bytes>(largest)), "; send less, or raise the server's max_payload"));
      return draft->fail(order.is_list ? error.of_item(std::ssize(draft->jobs) - 1) : error);
    }
    group.is_used = true;  // It must outlast the request that names it.
    if (const std::string& key = item.terms->spec->options.key; !key.empty())
      job.key = Index::key_name(group.key.owner, group.key.handler, key);
    meets_a_held_key |= !job.key.empty() && index_.key_holder(job.key, index_.server_time());
  }
  if (!meets_a_held_key) return publish(draft);
  // The stream would tell a duplicate too, but would have to keep it for as long as the holder.
  follower_.catch_up(SharedPool::deadline, [this, draft](const Error* failure) {
    if (failure != nullptr) return draft->fail(*failure);
    for (Draft::Job& job : draft->jobs) {
      if (const std::optional<JobId> holder = index_.key_holder(job.key, index_.server_time()))
        job.receipt = {*holder, true};
    }
    publish(draft);
  });
}

void Publisher::publish(const std::shared_ptr<Draft>& draft) {
  draft->published = draft->unread = static_cast<std::size_t>(
      std::ranges::count_if(draft->jobs, [](const Draft::Job& job) { return !job.receipt; }));
  if (draft->unread == 0) return draft->succeed({});
  for (Draft::Job& job : draft->jobs) {
    if (job.receipt) continue;
    outbox_.send_job(std::move(job.message), [this, draft, &job](Result<Effect> effect) {
      if (effect.error() == nullptr) job.sequence = effect.value().sequence;
      take_part(draft, std::move(effect));
    });
  }
}

void Publisher::take_part(const std::shared_ptr<Draft>& draft, Result<Effect> effect) {
  const auto conclude = [draft](Result<Effect> last) {
    if (const Error* failure = last.error()) return draft->fail(*failure);
    draft->succeed(last.value().receipts);
  };
  if (draft->order.empty()) return conclude(std::move(effect));
  // With no commit, those that were stored never run.
  if (const Error* failure = effect.error()) {
    const std::string_view cause = failure->what();
    draft->fail({ErrorKind::store_failed,
                 cat(cause.substr(0, cause.find("; this request")), "; none of the jobs was accepted")});
  }
  if (--draft->unread > 0 || !draft->then) return;
  // Another daemon may have aborted the order half way. If one does from now on, it drops all.
  if (index_.size_of_order(draft->order) != draft->published) return draft->fail_as_aborted();
  outbox_.send_record(record_of("commit").add("order", draft->order), conclude);
}

void Publisher::reissue(std::vector<JobId> ids, bool is_retry, std::int64_t so_far, Then<std::int64_t> then) {
  std::vector<std::pair<JobId, Entry>> slice;
  std::vector<Sequence> tickets;
  std::size_t taken = 0;
  for (Bytes bytes = 0; taken < ids.size() && slice.size() < 1024 && bytes < 8 * mib; ++taken) {
    const Entry* entry = index_.find(ids[taken]);
    if (entry == nullptr || !(is_retry ? entry->state > State::succeeded : entry->is_waiting())) continue;
    slice.emplace_back(ids[taken], *entry);
    tickets.push_back(entry->ticket);
    bytes += entry->args_bytes;
  }
  if (slice.empty()) return then(so_far);
  ids.erase(ids.begin(), ids.begin() + static_cast<std::ptrdiff_t>(taken));

  struct Round {
    std::vector<JobId> rest;
    std::int64_t count;
    std::size_t unread = 1;
    std::optional<Error> failure;
  };
  const auto round = std::make_shared<Round>(Round{std::move(ids), so_far});
  const Then<Effect> tally = [this, round, is_retry, then = std::move(then)](Result<Effect> effect) {
    if (const Error* failure = effect.error()) round->failure = *failure;
    if (effect.error() == nullptr) round->count += effect.value().count;
    if (--round->unread > 0) return;
    if (round->failure) return then(*round->failure);
    reissue(std::move(round->rest), is_retry, round->count, then);
  };
  archive_.fetch(std::move(tickets), [this, slice = std::move(slice), round, tally,
                                      is_retry](Result<Archive::Messages> messages) {
    try {
      for (const auto& [id, entry] : slice) {
        const auto earlier = messages.value().find(entry.ticket);
        if (earlier == messages.value().end()) continue;
        outbox_.send_job(message_again(id, entry, earlier->second, is_retry), tally);
        ++round->unread;
      }
    } catch (const std::runtime_error& failure) {
      return tally(Error(ErrorKind::store_failed, failure.what()));
    }
    tally(Effect{});
  });
}

std::string Publisher::message_again(JobId id, const Entry& entry, const Delivery& earlier, bool is_retry) {
  JobMessage job(parse_body(archive_.parser(), earlier.body()));
  Reissue again{number_of(id),  entry.ticket,
                entry.last_end, job.again ? job.again->submitted_at : earlier.stored_at,
                entry.marks(),  is_retry};
  if (is_retry) again.marks = {.attempts = entry.attempts, .due = job.options.due};
  if (entry.state == State::scheduled) again.marks.due = entry.time;
  again.holds_key =
      index_.key_holder(Index::key_name(job.owner, job.handler, job.options.key), index_.server_time())
          .value_or(id) == id;
  job.again = again;
  job.batch_is_open = job.batch_is_halted = false;
  job.order.clear();
  job.run.reset();
  return job.text();
}

}  // namespace poold::jetstream
