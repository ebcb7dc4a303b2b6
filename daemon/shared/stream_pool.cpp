#include "daemon/shared/stream_pool.hpp"

#include "daemon/runtime/engine.hpp"
#include "daemon/shared/leases.hpp"
#include "daemon/shared/upkeep.hpp"

namespace poold {
namespace jetstream {
namespace {

using namespace std::chrono_literals;

class StreamPool final : public SharedPool {
 public:
  StreamPool(Engine& engine, Pool& pool, Home home)
      : engine_(engine),
        pool_(pool),
        settings_(*engine.settings->pools.at(pool.name).shared),
        names_(pool.name),
        link_(engine.loop, settings_, [this] { follower_.restart(); }),
        requests_(engine.loop, link_),
        follower_(engine.loop, link_, requests_, names_, settings_,
                  {std::bind_front(&StreamPool::begin, this), std::bind_front(&StreamPool::take, this),
                   [this] { note_change(); }}),
        index_(engine, pool, home,
               {[this](JobId id) { leases_.cancel(id); }, std::bind_front(&StreamPool::cancel_rest, this)}),
        outbox_(engine.loop, link_, requests_, follower_, names_, settings_.lease),
        archive_(engine.loop, requests_, follower_, names_, index_),
        publisher_(link_, follower_, index_, outbox_, archive_),
        leases_(engine, pool, link_, names_, follower_, index_, outbox_, settings_.lease),
        upkeep_(engine, *this, requests_, follower_, names_, index_, outbox_, publisher_),
        close_timer_(engine.loop, [this] { check_closed(); }) {}

  std::optional<Glance> find(JobId id) override {
    const Entry* entry = index_.find(id);
    if (entry == nullptr || !entry->is_shown()) return std::nullopt;
    return Glance{entry->group, entry->state, entry->attempts};
  }

  std::vector<JobId> select(JobId from, bool downward, std::size_t limit,
                            const std::function<bool(const Group&, State)>& matches) override {
    std::vector<JobId> ids;
    std::pair<const Group*, State> last;
    bool last_matches = false;
    const auto visit = [&](JobId id, const Entry& entry) {
      if (std::exchange(last, {entry.group, entry.state}) != last)
        last_matches = matches(*entry.group, entry.state);
      if (last_matches && entry.is_shown()) ids.push_back(id);
      return ids.size() < limit;
    };
    if (downward) {
      index_.entries().scan_down(from, visit);
    } else {
      index_.entries().scan_up(from, visit);
    }
    return ids;
  }

  std::optional<Duration> longest_wait() override { return index_.longest_wait(); }
  [[nodiscard]] const ScheduleRun* last_run(const std::string& schedule) const override {
    return index_.last_run(schedule);
  }
  [[nodiscard]] Pause pause_state() const override { return index_.pause(); }

  [[nodiscard]] Health health() const override {
    Health health{.is_loaded = follower_.is_loaded(), .set_aside = index_.set_aside()};
    if (const std::string handler = leases_.missing_handler(); !handler.empty())
      health.notice =
          cat("jobs of the handler ", quote(handler), " wait for a host whose config has it in this pool");
    if (!follower_.is_reachable()) health.problem = follower_.problem();
    return health;
  }

  void catch_up(Duration patience, Done done) override { follower_.catch_up(patience, std::move(done)); }
  void read(std::vector<JobId> ids, Then<JobPage> then) override { archive_.read(ids, std::move(then)); }

  bool has_room(const Callback& retry) override {
    if (outbox_.is_full()) outbox_.room.await(retry);
    return !outbox_.is_full();
  }

  void submit(const Order& order, const ScheduleRun* run, Then<std::vector<Intake::Receipt>> then) override {
    publisher_.submit(order, run,
                      [this, then = std::move(then)](Result<std::vector<Intake::Receipt>> receipts) {
                        if (receipts.error() == nullptr) cancel_latecomers(receipts.value());
                        then(std::move(receipts));
                      });
  }

  void cancel(std::vector<JobId> ids, Then<std::int64_t> then) override {
    change("cancel", std::move(ids), 0, std::move(then));
  }
  void retry(std::vector<JobId> ids, Then<std::int64_t> then) override {
    publisher_.reissue(std::move(ids), true, 0, std::move(then));
  }

  void prune(const Selection& selection, WallTime finished_before, Then<std::int64_t> then) override {
    std::vector<JobId> ids = select(JobId{}, false, SIZE_MAX, [&](const Group& group, State state) {
      return selection.has(group.id, state);
    });
    // The server's clock gave the times, and may be ahead of this one.
    if (finished_before < wall_now() - 100ms)
      std::erase_if(ids, [&](JobId id) { return index_.find(id)->time >= finished_before; });
    change("forget", std::move(ids), 0, std::move(then));
  }

  void set_pause(Pause pause, Done done) override {
    JsonObject record = record_of("pause");
    send(add_pause(record, pause), std::move(done));
  }

  void close_batch(const Batch& batch, Done done) override {
    send(record_of("close", batch), std::move(done));
  }
  void halt_batch(const Batch& batch) override { send(record_of("halt", batch)); }

  SubmissionRef body_of(JobId id) override { return leases_.body_of(id); }
  void claim(const Run& run) override { leases_.claim(run); }
  void conclude(Run& run, State state) override { leases_.conclude(run, state); }
  void turn() override { leases_.turn(); }

  void close(Callback closed) override {
    closed_ = std::move(closed);
    close_by_ = mono_now() + 4s;
    upkeep_.stop();
    close_timer_.after(Duration::zero());
  }

 private:
  void begin(Sequence origin) {
    if (std::exchange(has_begun_, true)) {
      const Error error(
          ErrorKind::store_failed,
          cat("the stream of pool ", names_.pool,
              " was pruned or lost while this daemon was not reading it, and jobs may be gone"));
      outbox_.give_up({ErrorKind::timeout, cat(error.what(), "; this request may have taken effect")});
      leases_.abandon_all();
      engine_.watchers.stop(error, pool_, index_.home());
      engine_.events.of_gap(pool_);
    }
    index_.clear(origin);
  }

  void take(const Delivery& message) {
    index_.apply(message,
                 {message.subject == names_.jobs, follower_.is_loaded(), outbox_.is_own(message.message_id)},
                 [&](Effect effect) { outbox_.note_read(message.message_id, std::move(effect)); });
    engine_.meter.note_activity();
    engine_.dispatcher.wake();
  }

  void note_change() {
    leases_.note_reconnection();
    outbox_.send_again();
    engine_.dispatcher.wake();
  }

  /// Jobs whose batch was cancelled while they were on their way.
  void cancel_latecomers(const std::vector<Intake::Receipt>& receipts) {
    std::vector<JobId> ids;
    for (const Intake::Receipt& receipt : receipts) {
      const Entry* entry = receipt.duplicate ? nullptr : index_.find(receipt.id);
      if (entry != nullptr && entry->group->batch != nullptr && entry->group->batch->halted)
        ids.push_back(receipt.id);
    }
    cancel(std::move(ids), [](const Result<std::int64_t>&) {});
  }

  void cancel_rest(const Batch& batch) {
    const auto is_left = [&](const Group& group, State state) {
      return group.batch == &batch && !is_final(state);
    };
    cancel(select(JobId{}, false, SIZE_MAX, is_left), [](const Result<std::int64_t>&) {});
  }

  void send(const JsonObject& record, Done done = [](const Error*) {}) {
    outbox_.send_record(record,
                        [done = std::move(done)](const Result<Effect>& effect) { done(effect.error()); });
  }

  /// From the last, so that the workers, who take from the first, meet as few as can be.
  void change(std::string_view kind, std::vector<JobId> ids, std::int64_t so_far, Then<std::int64_t> then) {
    if (ids.empty()) return then(so_far);
    std::vector<std::int64_t> numbers;
    for (const std::size_t most = std::min<std::size_t>(10'000, outbox_.largest_record() / 20);
         !ids.empty() && numbers.size() < most; ids.pop_back())
      numbers.push_back(number_of(ids.back()));
    outbox_.send_record(
        record_of(kind).add("ids", numbers),
        [this, kind, ids = std::move(ids), so_far, then = std::move(then)](Result<Effect> effect) mutable {
          if (const Error* failure = effect.error()) return then(*failure);
          change(kind, std::move(ids), so_far + effect.value().count, then);
        });
  }

  void check_closed() {
    leases_.turn();
    const bool is_settled = leases_.is_settled() && outbox_.is_empty();
    if (!is_settled && mono_now() < close_by_) return close_timer_.after(2ms);
    if (!is_settled)
      log::write(log::Level::warn,
                 "stopping before NATS has all outcomes; those jobs will count as interrupted",
                 {.pool = names_.pool});
    outbox_.give_up(
        {ErrorKind::timeout, "the daemon stopped before NATS answered; this request may yet take effect"});
    link_.flush(std::move(closed_));
  }

  Engine& engine_;
  Pool& pool_;
  SharedSettings settings_;
  Names names_;
  Link link_;
  Requests requests_;
  Follower follower_;
  Index index_;
  Outbox outbox_;
  Archive archive_;
  Publisher publisher_;
  Leases leases_;
  Upkeep upkeep_;
  bool has_begun_ = false;
  Callback closed_;
  MonoTime close_by_;
  Timer close_timer_;
};

}  // namespace
}  // namespace jetstream

std::unique_ptr<SharedPool> open_stream_pool(Engine& engine, Pool& pool, Home home) {
  return std::make_unique<jetstream::StreamPool>(engine, pool, home);
}

}  // namespace poold
