#include "daemon/shared/archive.hpp"

#include "common/base64.hpp"

namespace poold::jetstream {

struct Archive::Fetch : std::enable_shared_from_this<Fetch> {
  Fetch(Archive& owner, std::vector<Sequence> sequences, Then<Messages> answer)
      : archive(owner), wanted(std::move(sequences)), then(std::move(answer)) {}

  void step() {
    constexpr int most_at_once = 32;
    if (!then) return;
    if (wanted.empty() && asked == 0) return std::exchange(then, nullptr)(std::move(found));
    for (; !wanted.empty() && asked < most_at_once; ++asked, wanted.pop_back()) {
      archive.requests_.ask("$JS.API.STREAM.MSG.GET." + archive.names_.stream,
                            JsonObject().add("seq", wanted.back()).text(),
                            [self = shared_from_this(), sequence = wanted.back()](const Reply& reply) {
                              self->take(sequence, reply);
                            });
    }
  }

  void take(Sequence sequence, const Reply& reply) {
    constexpr std::int64_t no_such_message = 10037;
    --asked;
    if (!reply && reply.code != no_such_message) return try_again(sequence, reply.why);
    last_success = mono_now();
    try {
      if (const JsonView message = reply.body["message"]) {
        found[sequence] = {.padded = decode_base64(message["data"].string()).append(LineBuffer::padding, ' '),
                           .stored_at = read_time(message["time"])};
      }
    } catch (const Invalid& problem) {
      return try_again(sequence, problem.what());
    }
    step();
  }

  void try_again(Sequence sequence, std::string_view why) {
    if (then && mono_now() - last_success > SharedPool::deadline)
      std::exchange(then, nullptr)(archive.follower_.unreachable(why));
    if (!then) return;
    wanted.push_back(sequence);
    if (retry) return;
    retry = std::make_shared<Timer>(archive.loop_, [self = shared_from_this()] {
      self->archive.loop_.post([self] {
        self->retry.reset();
        self->step();
      });
    });
    retry->after(std::chrono::milliseconds{250});
  }

  Archive& archive;
  std::vector<Sequence> wanted;
  Then<Messages> then;
  Messages found;
  int asked = 0;
  MonoTime last_success = mono_now();
  std::shared_ptr<Timer> retry;
};

/// Reads the jobs' own messages, and then their end records from the latest back.
struct Archive::Reading : std::enable_shared_from_this<Reading> {
  struct Item {
    Entry entry;
    StoredJob job;
    /// The message with the next end record to read.
    Sequence next_end{};
    bool is_found = false;
  };

  Reading(Archive& owner, Then<JobPage> answer) : archive(owner), then(std::move(answer)) {}

  void add(JobId id, const Entry& entry) {
    SharedStanding standing{entry.state, entry.attempts};
    if (entry.state == State::scheduled) standing.due = entry.time;
    if (const Holder* holder = archive.index_.holder_of(id))
      standing = {entry.state,      entry.attempts, {}, holder->host, entry.time,
                  holder->progress, holder->message};
    items.push_back(
        {entry, {.id = id, .group = entry.group->id, .shared = std::move(standing)}, entry.last_end});
  }

  void step(bool is_first) {
    std::set<Sequence> wanted;
    for (const Item& item : items) {
      if (is_first) wanted.insert(item.entry.ticket);
      if (item.next_end != Sequence::none) wanted.insert(item.next_end);
    }
    if (wanted.empty()) return finish();
    archive.fetch({wanted.begin(), wanted.end()},
                  [self = shared_from_this(), is_first](Result<Messages> messages) {
                    try {
                      if (is_first) self->take_jobs(messages.value());
                      self->take_ends(messages.value());
                    } catch (const std::runtime_error& failure) {
                      return self->then(Error(ErrorKind::store_failed, failure.what()));
                    }
                    self->step(false);
                  });
  }

  void take_jobs(const Messages& messages) {
    for (Item& item : items) {
      const auto message = messages.find(item.entry.ticket);
      if (message == messages.end()) continue;
      const JobMessage job(parse_body(archive.parser_, message->second.body()));
      item.is_found = true;
      item.job.submitted_at = job.again ? job.again->submitted_at : message->second.stored_at;
      item.job.options = job.options_text.text();
      item.job.args = job.args.text();
    }
  }

  void take_ends(const Messages& messages) {
    std::map<Sequence, std::unordered_map<std::int64_t, Item*>> seekers;
    for (Item& item : items) {
      if (const Sequence next = std::exchange(item.next_end, Sequence::none); messages.contains(next))
        seekers[next][number_of(item.job.id)] = &item;
    }
    for (const auto& [sequence, by_number] : seekers) {
      const Fields message(parse_body(archive.parser_, messages.at(sequence).body()).members);
      for (const JsonView record : message["records"].items()) {
        const auto members = record.members();
        const Fields fields(members);
        const auto seeker = fields["outcome"] ? by_number.find(fields["id"].integer()) : by_number.end();
        if (seeker != by_number.end()) take_end(*seeker->second, sequence, fields, message);
      }
    }
  }

  static void take_end(Item& item, Sequence sequence, const Fields& record, const Fields& message) {
    const EndRecord end(record);
    StoredJob& job = item.job;
    if (job.shared->host.empty() && !end.is_takeover) job.shared->host = message.string("host").value_or("");
    if (item.entry.has_outcome && !job.outcome) {
      job.outcome = EndRecord::read_attempt(record);
    } else {
      job.earlier.push_back(*EndRecord::read_attempt(record));
    }
    if (end.previous < sequence && std::ssize(job.earlier) < attempts_shown) item.next_end = end.previous;
  }

  void finish() {
    for (Item& item : items) {
      if (!item.is_found) continue;
      StoredJob& job = page.jobs.emplace_back(std::move(item.job));
      std::ranges::reverse(job.earlier);
      if (!is_final(item.entry.state)) continue;
      if (!job.outcome) job.outcome.emplace().number = item.entry.attempts;
      job.outcome->settle_as(item.entry.state, item.entry.time);
    }
    then(std::move(page));
  }

  Archive& archive;
  Then<JobPage> then;
  std::vector<Item> items;
  JobPage page;
};

void Archive::fetch(std::vector<Sequence> wanted, Then<Messages> then) {
  std::make_shared<Fetch>(*this, std::move(wanted), std::move(then))->step();
}

void Archive::read(const std::vector<JobId>& ids, Then<JobPage> then) {
  const auto reading = std::make_shared<Reading>(*this, std::move(then));
  Bytes bytes = 0;
  for (const JobId id : ids) {
    const Entry* entry = index_.find(id);
    if (entry == nullptr || !entry->is_shown()) continue;
    if (bytes > 8 * mib || reading->items.size() == 1000) {
      reading->page.next = reading->items.back().job.id;
      break;
    }
    bytes += entry->bytes;
    reading->add(id, *entry);
  }
  reading->step(true);
}

}  // namespace poold::jetstream
