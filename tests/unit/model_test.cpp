// The scheduler against the model, under seeded random events.

#include "tests/unit/model.hpp"

#include "tests/unit/catch.hpp"

namespace poold {
namespace {

using namespace std::chrono_literals;

const Strings pool_names{"a", "b"};

class Trial {
 public:
  explicit Trial(std::uint32_t seed)
      : random_(seed), scheduler_(seed, [](JobId, const Job&) { return Readiness::ready; }) {
    max_running_ = seed % 3 == 0 ? 3 : 0;
    const PoolRules plain{.max_workers = 2, .idle_timeout = 50ms};
    const PoolRules eager{.min_workers = 1,
                          .max_workers = 3,
                          .scale_threshold = 3,
                          .idle_timeout = 50ms,
                          .worker_concurrency = 2};
    const Policy policy{.backoff = Model::backoff, .max_backoff = Model::backoff};
    scheduler_.configure({{"a", plain}, {"b", eager}}, {{"h", {.policy = policy}}}, max_running_, now_);
    batch().max_failures = Model::max_failures;
  }

  void step() {
    static constexpr std::array events{&Trial::submit, &Trial::submit,     &Trial::submit, &Trial::finish,
                                       &Trial::finish, &Trial::finish,     &Trial::cancel, &Trial::retry,
                                       &Trial::resize, &Trial::prioritize, &Trial::pause,  &Trial::pass_time};
    (this->*events.at(below(events.size())))();
    act();
    compare();
  }

  /// With nothing held back, all must end, and leave no worker or timer beyond the minimum.
  void run_dry() {
    for (const std::string& name : pool_names) scheduler_.set_paused(pool(name), false);
    for (int quiet = 0; quiet < 5; ++quiet) {
      now_ = {now_.mono + 1s, now_.wall + 1s};
      for (act(); !running_.empty(); act()) {
        finish();
        quiet = 0;
      }
    }
    compare();
    REQUIRE(std::ranges::all_of(model_.jobs, [](const auto& job) { return job.second.outcome.has_value(); }));
    REQUIRE((scheduler_.has_run_dry() && !scheduler_.next_due() && !scheduler_.next_wake() &&
             scheduler_.workers() == 1));
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool one_in(std::size_t times) { return below(times) == 0; }
  Pool& pool(const std::string& name) { return scheduler_.catalog().pool(name); }
  Batch& batch() { return scheduler_.catalog().batch(Uid{}, "batch"); }
  JobId recent_job() {
    return last_id_ - static_cast<std::int64_t>(below(std::min<std::size_t>(model_.jobs.size(), 15)));
  }

  void submit() {
    JobOptions options;
    options.policy = {.retries = static_cast<int>(below(3)),
                      .priority = static_cast<Priority>(below(3)) - 1,
                      .on_interrupt = one_in(2) ? OnInterrupt::fail : OnInterrupt::requeue};
    if (one_in(5)) options.due = now_.wall + 1ms * below(200);
    if (one_in(4)) options.serial = cat('s', below(2));
    if (one_in(5)) options.key = cat('k', below(3));
    // The model and the core may differ on whether a job that two causes end at once failed or was cancelled.
    const bool in_batch = one_in(3);
    while (!in_batch && !model_.jobs.empty() && one_in(3)) options.after.push_back(recent_job());

    Group& group =
        scheduler_.catalog().group({"h", pool_names[below(2)], in_batch ? "batch" : "", Uid{}, true});
    const auto spec = std::make_shared<const Spec>(Spec{&group, options});
    const std::optional<JobId> holder = model_.holder_of(options.key);
    if (!options.key.empty()) REQUIRE(scheduler_.keys().holder(Keys::full_name(*spec), now_.wall) == holder);
    if (holder) return;
    scheduler_.reserve(last_id_ + 1, spec, 10, model_.failed_parent(options));
    if (one_in(10)) return scheduler_.withdraw(last_id_ + 1, now_);
    specs_[++last_id_] = spec;
    admit(last_id_);
  }

  void admit(JobId id) {
    const Spec& spec = *specs_.at(id);
    scheduler_.admit(id, now_);
    model_.admit(id, spec.group->key.pool, spec.options, spec.group->batch != nullptr);
  }

  void retry() {
    if (model_.jobs.empty()) return;
    const JobId id = recent_job();
    const Model::Entry job = model_.jobs.at(id);
    if (job.outcome <= State::succeeded || model_.holder_of(job.options.key)) return;
    specs_.at(id)->group->count([&](Tally& tally) { --tally[job.outcome.value_or(State::failed)]; });
    if (job.in_batch) batch().halted = model_.batch_halted = false;
    scheduler_.reserve(id, specs_.at(id), 10, model_.failed_parent(job.options));
    admit(id);
  }

  void finish() {
    if (running_.empty()) return;
    constexpr std::array verdicts{Verdict::succeeded,      Verdict::succeeded, Verdict::succeeded,
                                  Verdict::failed,         Verdict::failed,    Verdict::interrupted,
                                  Verdict::failed_for_good};
    const auto run = running_.extract(std::next(running_.begin(), static_cast<int>(below(running_.size()))));
    const Verdict verdict = verdicts.at(below(verdicts.size()));
    scheduler_.finish(run.key(), *run.mapped(), verdict, Reason::error, now_);
    model_.finish(run.key(), verdict, now_.wall);
  }

  void cancel() {
    if (model_.jobs.empty()) return;
    const JobId id = recent_job();
    REQUIRE(scheduler_.cancel(id, now_) == model_.cancel(id));
  }

  void prioritize() {
    if (model_.jobs.empty()) return;
    const JobId id = recent_job();
    const auto priority = static_cast<Priority>(below(5)) - 2;
    const bool is_waiting = model_.state_of(id, now_.wall) < State::running;
    REQUIRE(scheduler_.set_priority(id, priority, now_) == is_waiting);
    if (is_waiting) model_.jobs.at(id).priority = priority;
  }

  void resize() {
    Pool& chosen = pool(pool_names[below(2)]);
    PoolRules rules = chosen.rules;
    rules.max_workers = 1 + static_cast<int>(below(4));
    scheduler_.set_rules(chosen, rules, now_);
  }

  void pause() { scheduler_.set_paused(pool(pool_names[below(2)]), one_in(4)); }

  void pass_time() {
    const Duration time = 1ms * below(120);
    now_ = {now_.mono + time, now_.wall + time};
  }

  [[nodiscard]] std::int64_t running_in(const Pool& chosen) const {
    return std::ranges::count_if(running_, [&](const auto& run) { return run.second->pool == &chosen; });
  }

  void act() {
    while (const std::optional<Action> action = scheduler_.next(now_)) {
      Worker& worker = *action->worker;
      const Pool& home = *worker.pool;
      if (action->kind == Action::Kind::retire) {
        REQUIRE(worker.load == 0);
        scheduler_.worker_gone(worker, false, now_);
        continue;
      }
      REQUIRE(worker.slot < home.rules.max_workers);
      if (action->kind == Action::Kind::hire) {
        scheduler_.worker_ready(worker, now_);
        continue;
      }
      REQUIRE(model_.next_of(home.name, now_.wall) == action->id);
      model_.jobs.at(action->id).running = true;
      running_[action->id] = &worker;
      REQUIRE((!home.paused && running_in(home) <= home.job_limit() && worker.load <= worker.capacity));
      REQUIRE((max_running_ == 0 || std::ssize(running_) <= max_running_));
    }
  }

  void compare() {
    for (const Ended& job : std::exchange(scheduler_.ended(), {}))
      REQUIRE(model_.jobs.at(job.id).outcome == job.state);
    ByName<Tally> counts;
    bool states_agree = true;
    for (const auto& [id, job] : model_.jobs) {
      const State state = model_.state_of(id, now_.wall);
      const Job* live = scheduler_.jobs().find(id);
      states_agree &= live == nullptr ? is_final(state) : live->state == state;
      ++counts[job.pool][state];
    }
    REQUIRE(states_agree);
    for (const std::string& name : pool_names) {
      const Pool& real = pool(name);
      REQUIRE((real.tally.by_state == counts[name].by_state &&
               real.tally.waiting_bytes == 10 * counts[name].waiting()));
      // A job that could run is held back by a limit, or by the short wait that scale_threshold allows.
      const bool is_full = real.crew.size() >= real.limit() || running_in(real) >= real.job_limit() ||
                           scheduler_.at_max_running();
      const bool is_patient = real.starved_since && now_.mono < *real.starved_since + Scheduler::patience &&
                              scheduler_.next_wake();
      REQUIRE((counts[name][State::queued] == 0 || real.paused || is_full || is_patient));
      if (real.crew.pick(0) != nullptr && !real.paused && !scheduler_.at_max_running() &&
          running_in(real) < real.job_limit()) {
        REQUIRE(counts[name][State::queued] == 0);
      }
    }
  }

  std::minstd_rand random_;
  Now now_{MonoTime{1h}, WallTime{1000h}};
  Scheduler scheduler_;
  Model model_;
  int max_running_ = 0;
  JobId last_id_{};
  std::map<JobId, SpecRef> specs_;
  std::map<JobId, Worker*> running_;
};

}  // namespace

TEST_CASE("the scheduler agrees with the model") {
  for (std::uint32_t seed = 1; seed <= 40; ++seed) {
    INFO("seed " << seed);
    Trial trial(seed);
    for (int step = 0; step < 500; ++step) trial.step();
    trial.run_dry();
  }
}

}  // namespace poold
