// wait, and the methods of batches.

#include "daemon/rpc/connection.hpp"
#include "daemon/rpc/methods.hpp"
#include "daemon/rpc/selectors.hpp"
#include "daemon/rpc/waiting.hpp"
#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/job_options.hpp"
#include "proto/limits.hpp"

namespace poold {
namespace {

struct WaitOptions {
  std::optional<Duration> timeout;
  bool progress = false;
};

JsonObject outcome_counts(const Tally& tally) {
  JsonObject counts;
  for (const State state : final_states) counts.add(name_of(state), tally[state]);
  return counts;
}

/// What all kinds of `wait` share: the timeout, the reports of progress and the answer.
class Waiter : public Watcher {
 public:
  Waiter(Call& call, WaitOptions options) : Watcher(call.engine.watchers), call_(call) {
    if (options.timeout) timeout_.emplace(call.engine.loop, [this] { time_out(); }).after(*options.timeout);
    if (options.progress)
      report_timer_.emplace(call.engine.loop, [this] { report(); }).after(report_interval);
  }

  void on_turn() override {
    if (report_timer_ && !answered_) report_timer_->no_later_than(mono_now() + report_interval);
    check();
  }

  void on_stop(const Error& error) override { call_.fail(error); }

  void check() {
    if (answered_ || !is_over()) return;
    answered_ = true;
    call_.answer_when_saved(result().text());
  }

 protected:
  [[nodiscard]] virtual bool is_over() const { return unfinished() == 0; }
  [[nodiscard]] virtual std::int64_t unfinished() const = 0;
  [[nodiscard]] virtual JsonObject result() const = 0;

  Call& call_;

 private:
  static constexpr Duration report_interval = std::chrono::milliseconds{100};

  [[nodiscard]] std::string hindrance() const {
    for (const auto& [name, pool] : call_.engine.catalog().pools()) {
      if (pool.tally.waiting() + pool.shared.unfinished() == 0) continue;
      if (std::string text = call_.engine.pools.hindrance(pool); !text.empty() && waits_on(pool)) return text;
    }
    return {};
  }

  void time_out() {
    const std::optional<Error>& failure = call_.engine.disk.failure();
    if (answered_ && !failure) return timeout_->after(report_interval);  // The answer only awaits its commit.
    answered_ = true;
    const std::string why = failure ? failure->what() : hindrance();
    call_.fail({ErrorKind::timeout, cat("the time ran out with ", counted(unfinished(), "job"), " unfinished",
                                        why.empty() ? "" : ": ", why)});
  }

  void report() {
    if (answered_ || !call_.is_open() || call_.connection()->is_congested()) return;
    call_.engine.when_all_tried([call = call_.shared_from_this(),
                                 counts = result().add("unfinished", unfinished()),
                                 notice = hindrance()](const Error* failure) mutable {
      if (call->is_open())
        call->connection()->notify("progress",
                                   (failure != nullptr ? counts = {} : counts).add_given("notice", notice));
    });
  }

  bool answered_ = false;
  std::optional<Timer> timeout_;
  std::optional<Timer> report_timer_;
};

class IdsWaiter final : public Waiter {
 public:
  IdsWaiter(Call& call, WaitOptions options, const std::vector<Standing>& jobs) : Waiter(call, options) {
    for (const Standing& job : jobs) {
      if (is_final(job.state)) {
        ++ended_[job.state];
        continue;
      }
      watch(job.id);
      pending_.insert(job.id);
      pools_.insert(call.engine.catalog().group(job.group).pool);
    }
    if (options.progress) watch_turns();
  }

  void on_end(const Ended& job, const Attempt& /*outcome*/) override {
    if (pending_.erase(job.id) > 0) ++ended_[job.state];
    check();
  }

 private:
  [[nodiscard]] std::int64_t unfinished() const override { return std::ssize(pending_); }
  [[nodiscard]] JsonObject result() const override { return outcome_counts(ended_); }
  [[nodiscard]] bool waits_on(const Pool& pool) const override { return pools_.contains(&pool); }

  std::unordered_set<JobId> pending_;
  std::unordered_set<const Pool*> pools_;
  Tally ended_;
};

class BatchWaiter final : public Waiter {
 public:
  BatchWaiter(Call& call, WaitOptions options, const Batch& batch) : Waiter(call, options), batch_(batch) {
    watch_turns();
  }

 private:
  [[nodiscard]] bool is_over() const override {
    return unfinished() == 0 && !call_.engine.batches.has_feeder(batch_);
  }
  [[nodiscard]] std::int64_t unfinished() const override { return batch_.tally.unfinished(); }
  [[nodiscard]] JsonObject result() const override {
    return outcome_counts(batch_.tally)
        .add_given("cut_short", batch_.open && !call_.engine.batches.has_feeder(batch_));
  }
  [[nodiscard]] bool waits_on(const Pool& pool) const override {
    return std::ranges::any_of(batch_.groups, [&](const Group* group) { return group->pool == &pool; });
  }

  const Batch& batch_;
};

/// For the caller's jobs in one pool, or in all.
class OwnerWaiter final : public Waiter {
 public:
  OwnerWaiter(Call& call, WaitOptions options, const Pool* pool)
      : Waiter(call, options),
        pool_(pool),
        tally_(pool != nullptr ? call.engine.catalog().tally_of(call.caller.uid, *pool)
                               : call.engine.catalog().tally_of(call.caller.uid)),
        at_start_(tally_) {
    watch_turns();
  }

 private:
  [[nodiscard]] std::int64_t unfinished() const override { return tally_.unfinished(); }

  [[nodiscard]] JsonObject result() const override {
    Tally since = tally_;
    since.add(at_start_, -1);
    // Neither pruning nor a retry of something else may hide a failure.
    since[State::failed] =
        std::max(since[State::failed] + at_start_.unclaimed_failures, tally_.unclaimed_failures);
    for (const State state : final_states) since[state] = std::max<std::int64_t>(since[state], 0);
    return outcome_counts(since);
  }

  [[nodiscard]] bool waits_on(const Pool& pool) const override {
    return (pool_ == nullptr || pool_ == &pool) &&
           call_.engine.catalog().tally_of(call_.caller.uid, pool).unfinished() > 0;
  }

  const Pool* pool_;
  const Tally& tally_;
  Tally at_start_;
};

template <class Kind, class Scope>
void begin_waiting(Call& call, WaitOptions options, const Scope& scope) {
  if (call.is_open()) call.watch<Kind>(options, scope).check();
  call.step_aside();
}

void wait(Call& call, const Fields& params, const Host& /*host*/) {
  require_one_selector(params);
  const WaitOptions options{params.duration("timeout"), params.flag("progress")};
  if (const auto ids = params.read("ids", read_job_ids)) {
    resolve_ids(call, *ids, false,
                call.then<std::vector<Standing>>([options](Call& self, const std::vector<Standing>& jobs) {
                  begin_waiting<IdsWaiter>(self, options, jobs);
                }));
  } else if (const Batch* batch = read_batch(call, params)) {
    begin_waiting<BatchWaiter>(call, options, *batch);
  } else {
    begin_waiting<OwnerWaiter>(call, options, read_pool(call, params));
  }
}

void open_batch(Call& call, const Fields& params, const Host& /*host*/) {
  Engine& engine = call.engine;
  engine.shutdown.refuse_if_stopping();
  const std::optional<std::int64_t> workers = params.integer("workers", 1, limits::workers);
  const std::int64_t max_failures = params.integer("max_failures", 1, raw(beyond_all_jobs)).value_or(0);
  const bool stream = params.flag("stream");
  if (workers) call.caller.require_admin("make a pool");
  const std::string fresh_name = engine.batches.new_name(call.caller.uid);
  Batch& batch =
      engine.catalog().batch(call.caller.uid, params.read("batch", read_name).value_or(fresh_name));
  if (engine.batches.has_feeder(batch))
    throw Invalid(cat("batch: another client is still adding to ", quote(batch.name)));

  JsonObject result;
  result.add("batch", batch.name);
  if (workers) result.add("pool", engine.pools.create(fresh_name, {.max_workers = *workers}, true).name);
  engine.batches.set_halted(batch, false);
  engine.batches.limit_failures(batch, max_failures);
  engine.batches.set_open(batch, true);
  call.connection()->keep(batch.name, make_batch_feed(call, batch, stream));
  call.answer(result);  // It is stored with, or before, the batch's first job.
}

void close_batch(Call& call, const Fields& params, const Host& /*host*/) {
  params.require("batch", read_name);
  Batch& batch = *read_batch(call, params);
  SharedPools::on_each(
      call.engine.shared.of(batch),
      [&batch](SharedPool& pool, Then<std::int64_t> then) {
        pool.close_batch(batch, counting_nothing(std::move(then)));
      },
      0, call.then<std::int64_t>([&batch](Call& self, std::int64_t) {
        self.engine.batches.set_open(batch, false);
        self.answer_when_stored({});
      }));
}

void batches(Call& call, const Fields& params, const Host& /*host*/) {
  std::vector<const Batch*> found;
  if (const Batch* one = read_batch(call, params)) found.push_back(one);
  for (const auto& [key, batch] : call.engine.catalog().batches()) {
    if (!params["batch"] && batch.is_used && !batch.groups.empty() &&
        (call.caller.is_admin() || batch.owner == call.caller.uid))
      found.push_back(&batch);
  }
  std::ranges::sort(found, {}, [](const Batch* batch) {
    return batch->groups.empty() ? GroupId{} : batch->groups.back()->id;
  });

  std::vector<JsonObject> shown;
  const auto limit = static_cast<std::size_t>(params.integer("limit", 1, limits::list_page).value_or(100));
  for (const Batch* batch : std::span(found).last(std::min(found.size(), limit))) {
    JsonObject& object = shown.emplace_back().add("name", batch->name).add("uid", batch->owner);
    add_state_counts(object, batch->tally, raw(beyond_all_jobs));
    const bool is_fed = call.engine.batches.has_feeder(*batch);
    object.add("open", is_fed)
        .add("cut_short", batch->open && !is_fed)
        .add_given("max_failures", batch->max_failures);
  }
  call.answer(JsonObject().add("batches", shown));
}

}  // namespace

std::vector<Method> waiting_methods() {
  return {
      {"wait", {"ids", "batch", "pool", "timeout", "progress"}, wait, Method::Sight::waits},
      {"open_batch", {"batch", "workers", "max_failures", "stream"}, open_batch},
      {"close_batch", {"batch"}, close_batch},
      {"batches", {"batch", "limit"}, batches, Method::Sight::reads},
  };
}

}  // namespace poold
