#include "daemon/handlers/warm_worker.hpp"

#include <sys/ioctl.h>

#include "common/line_buffer.hpp"
#include "common/send_buffer.hpp"
#include "daemon/handlers/output_pipes.hpp"
#include "daemon/handlers/process_tree.hpp"
#include "daemon/runtime/engine.hpp"
#include "proto/limits.hpp"
#include "proto/worker_message.hpp"

namespace poold {
namespace {

using namespace std::chrono_literals;

/// For a worker that has been told to exit, before TERM; and after TERM, where no job's grace applies.
constexpr Duration time_to_exit = 2s;
constexpr Duration grace_to_exit = 1s;

class WarmWorker final : public Runner {
 public:
  WarmWorker(Workshop& workshop, Worker& worker)
      : workshop_(workshop),
        engine_(workshop.engine),
        worker_(worker),
        settings_(engine_.settings),
        pool_(settings_->pools.at(worker.pool->name)),
        send_soon_(engine_.loop, [this] { send(); }),
        timer_(engine_.loop, [this] { time_is_up(); }) {
    engine_.descriptors.processes += DescriptorBudget::for_warm_worker;
  }

  void launch() override {
    try {
      spawn();
    } catch (const std::runtime_error& failure) {
      problem_ = cat("its worker cannot start: ", failure.what());
      leave();
      return;
    }
    timer_.after(pool_.start_timeout);
    await_replies();
  }

  void start(Run& run) override {
    // A pool that has become shared can have two jobs with one number.
    if (!runs_.emplace(number_of(run.id), &run).second) {
      run.is_unstarted = true;
      return engine_.dispatcher.finish(run);
    }
    if (stage_ != Stage::serving) {  // It began to fail while this start waited for its commit.
      run.is_unstarted = true;
      if (stage_ == Stage::over) lose_runs();
      return;
    }
    const std::size_t before = outgoing_.pending();
    append_job_line(outgoing_.text(), number_of(run.id), run.record.number, run.handler->name, run.args);
    last_line_size_ = outgoing_.pending() - before;
    if (pool_.max_jobs && ++jobs_taken_ >= *pool_.max_jobs) engine_.dispatcher.spent(worker_);
    if (takes_one_job()) {
      send();
    } else {
      send_soon_.request();
    }
  }

  void stop(Run& run) override {
    if (takes_one_job() || stage_ != Stage::serving) {
      is_ended_on_request_ |= stage_ == Stage::serving && run.stop != StopCause::timeout;
      end(run.kill_grace);
      return;
    }
    const MonoTime deadline = mono_now() + run.kill_grace;
    const auto [asked, is_new] = asked_to_stop_.try_emplace(run.id, deadline);
    asked->second = std::min(asked->second, deadline);
    if (is_new) append_cancel_line(outgoing_.text(), number_of(run.id));
    send_soon_.request();
    timer_.no_later_than(deadline);
  }

  void retire() override {
    retired_ = true;
    dismissed_ = stage_ <= Stage::serving;
    if (stage_ == Stage::over) {
      leave();
    } else if (stage_ == Stage::starting) {
      end(grace_to_exit);
    } else if (stage_ == Stage::serving) {
      jobs_.reset();
      await_exit(time_to_exit);
    }
  }

 private:
  enum class Stage : std::uint8_t { starting, serving, ending, over };

  [[nodiscard]] bool takes_one_job() const { return worker_.capacity == 1; }
  [[nodiscard]] Run* sole_run() const {
    return takes_one_job() && !runs_.empty() ? runs_.begin()->second : nullptr;
  }

  void spawn() {
    Pipe jobs = make_pipe();
    Pipe replies = make_pipe();
    OutputPipes& output = output_.emplace(
        engine_.loop, engine_.watchers, std::bind_front(&WarmWorker::take_output, this), [this] {
          const Run* run = sole_run();
          return run != nullptr && engine_.watchers.is_congested(run->id, *run->group);
        });
    SpawnRequest request = workshop_.request_for(worker_, pool_.surroundings);
    request.argv = pool_.worker;
    request.extra["POOLD_WORKER_CONCURRENCY"] = cat(worker_.capacity);
    request.descriptors = {workshop_.nursery.null_device(), output.child_end(Stream::out),
                           output.child_end(Stream::err), jobs.read.get(), replies.write.get()};
    set_nonblocking(jobs.write);
    set_nonblocking(replies.read);
    jobs_.emplace(engine_.loop, std::move(jobs.write));
    replies_.emplace(engine_.loop, std::move(replies.read));
    tree_.emplace(workshop_.nursery, request, [this] { conclude(); });
    output.start();
  }

  void send() {
    // If the worker has closed its end, it is on its way out.
    if (!jobs_ || !outgoing_.send(jobs_->fd())) {
      await_exit(200ms);
    } else if (outgoing_.pending() > 0) {
      jobs_->await(Watch::Event::writable, [this] { send(); });
    }
  }

  void await_replies() {
    if (!replies_) return;
    replies_->await(Watch::Event::readable, [this] {
      read_replies();
      await_replies();
    });
  }

  /// True if there may be more.
  bool read_replies() {
    const ssize_t count = replies_ ? incoming_.fill(replies_->fd()) : 0;
    if (count == 0) {
      replies_.reset();
      await_exit(200ms);  // Its exit status will say more than a closed pipe does.
    }
    while (const std::optional<std::string_view> line = incoming_.next()) {
      if (!fault_.empty() || trim(*line).empty()) continue;
      try {
        take(WorkerMessage(workshop_.parser, *line));
      } catch (const std::runtime_error& problem) {
        give_up(cat("sent the bad line ", quote(*line), ": ", problem.what()));
      }
    }
    if (incoming_.pending() > limits::line) {
      incoming_.take_rest();
      give_up("sent a line of more than 16 MiB");
    }
    if (incoming_.capacity() > limits::value / 4 && incoming_.pending() == 0) incoming_.shrink();
    return count > 0;
  }

  void take(const WorkerMessage& message) {
    using Kind = WorkerMessage::Kind;
    const auto found = runs_.find(message.id);
    if (message.kind == Kind::ready && stage_ == Stage::starting) become_ready();
    if (message.kind == Kind::progress && found != runs_.end())
      Dispatcher::set_progress(*found->second, message.progress, message.text);
    if (message.kind < Kind::result) return;
    if (found == runs_.end()) throw Invalid(cat("it was not running job ", message.id));

    Run& run = *found->second;
    if (takes_one_job()) {
      if (run.stop != StopCause::none) return;  // That run ends with the process.
      output_->drain();
    }
    if (message.kind == Kind::error) {
      run.record.fail(Reason::error, message.text);
      run.may_retry = message.retry;
    } else {
      keep_result(run, message.result);
    }
    runs_.erase(found);
    if (asked_to_stop_.erase(run.id) > 0 && asked_to_stop_.empty() && stage_ == Stage::serving)
      timer_.cancel();
    has_answered_ = true;
    if (stage_ == Stage::serving && pool_.max_memory && tree_->resident_memory() > *pool_.max_memory)
      engine_.dispatcher.spent(worker_);
    engine_.dispatcher.finish(run);
  }

  static void keep_result(Run& run, JsonView result) {
    try {
      result.check_limits("the result");
      if (result) run.record.result = result.text();
    } catch (const Error& problem) {
      run.record.fail(Reason::error, problem.what());
      run.may_retry = false;
    }
  }

  void become_ready() {
    output_->drain();  // A banner is not the first job's output.
    stage_ = Stage::serving;
    ready_at_ = mono_now();
    timer_.cancel();
    engine_.dispatcher.ready(worker_);
  }

  void take_output(Stream stream, std::string_view bytes) {
    constexpr std::size_t tail_size = 2000;
    if (stream == Stream::err && !has_answered_) {
      stderr_tail_ += bytes;
      stderr_tail_.erase(0, stderr_tail_.size() - std::min(stderr_tail_.size(), tail_size));
    }
    if (Run* run = sole_run()) {
      engine_.dispatcher.write(*run, stream, bytes);
      return;
    }
    for (const std::string_view line : split(bytes, '\n')) {
      if (!trim(line).empty())
        log::write(log::Level::info, cat("worker ", worker_.slot, ": ", line), {.pool = worker_.pool->name});
    }
  }

  void time_is_up() {
    if (stage_ == Stage::starting) {
      give_up(cat(R"(did not write {"ready": true} to descriptor 4 within )",
                  format_duration(pool_.start_timeout)));
      return;
    }
    if (stage_ == Stage::serving) {
      const MonoTime first = std::ranges::min_element(asked_to_stop_, {}, [](const auto& entry) {
                               return entry.second;
                             })->second;
      if (first > mono_now()) {
        timer_.at(first);
        return;
      }
      ended_for_a_job_ = true;
    }
    end(grace_to_exit);
  }

  void give_up(const std::string& fault) {
    if (fault_.empty()) fault_ = fault;
    end(Duration::zero());
  }

  void await_exit(Duration patience) {
    if (stage_ >= Stage::ending) return;
    stage_ = Stage::ending;
    engine_.dispatcher.spent(worker_);
    timer_.after(patience);
  }

  void end(Duration grace) {
    await_exit(grace);
    timer_.cancel();
    tree_->terminate(grace);
  }

  /// The process and all that it started are gone.
  void conclude() {
    for (int reads = 0; reads < 64 && read_replies(); ++reads) {
    }
    output_->drain();
    timer_.cancel();
    if (fault_.empty()) fault_ = tree_->ending() + (ready_at_ ? "" : " before it was ready");
    if (!ready_at_ && tree_->succeeded()) fault_ += " (with a library, it must call serve)";

    const bool job_unread = left_job_unread();
    const bool never_worked =
        !has_answered_ && (!ready_at_ || job_unread || (runs_.empty() && mono_now() - *ready_at_ < 1s));
    if (never_worked && !dismissed_) {
      problem_ = cat("its worker ", fault_, ready_at_ ? " before it took a job" : "",
                     stderr_tail_.empty() ? "" : "; stderr: ", trim(stderr_tail_));
    }
    if (job_unread) sole_run()->is_unstarted = true;
    stage_ = Stage::over;
    engine_.dispatcher.spent(worker_);
    lose_runs();
    if (retired_) leave();
  }

  void leave() {
    engine_.descriptors.processes -= DescriptorBudget::for_warm_worker;
    engine_.descriptors.freed.wake();
    engine_.dispatcher.gone(worker_, !dismissed_ && !is_ended_on_request_, problem_);
  }

  [[nodiscard]] bool left_job_unread() const {
    int in_pipe = 0;
    const Run* run = sole_run();
    return run != nullptr && run->stop == StopCause::none && jobs_ &&
           ::ioctl(jobs_->fd(), FIONREAD, &in_pipe) == 0 &&
           static_cast<std::size_t>(in_pipe) + outgoing_.pending() >= last_line_size_;
  }

  void lose_runs() {
    for (const auto& [id, run] : std::exchange(runs_, {})) {
      if (ended_for_a_job_) {
        run->record.fail(Reason::interrupted, cat("its worker ", fault_, ", through no fault of this job"));
      } else {
        run->record.fail(Reason::worker_lost, cat("its worker ", fault_));
        tree_->describe(run->record.detail());
      }
      engine_.dispatcher.finish(*run);
    }
  }

  Workshop& workshop_;
  Engine& engine_;
  Worker& worker_;
  SettingsRef settings_;
  const PoolSettings& pool_;

  Stage stage_ = Stage::starting;
  std::optional<MonoTime> ready_at_;
  bool has_answered_ = false;
  bool retired_ = false;
  /// It was sound when it was retired.
  bool dismissed_ = false;
  /// As for a cancel, which is no fault of the worker's.
  bool is_ended_on_request_ = false;
  /// Its runs are innocent, and follow their `on_interrupt`.
  bool ended_for_a_job_ = false;
  /// What went wrong with the process, and what the pool is charged with.
  std::string fault_;
  std::string problem_;
  std::string stderr_tail_;

  /// By the number that the process knows each by.
  std::unordered_map<std::int64_t, Run*> runs_;
  std::map<JobId, MonoTime> asked_to_stop_;
  std::int64_t jobs_taken_ = 0;
  std::size_t last_line_size_ = 0;

  SendBuffer outgoing_;
  LineBuffer incoming_;
  std::optional<Watch> jobs_;
  std::optional<Watch> replies_;
  std::optional<OutputPipes> output_;
  std::optional<ProcessTree> tree_;
  Soon send_soon_;
  Timer timer_;
};

}  // namespace

std::unique_ptr<Runner> make_warm_worker(Workshop& workshop, Worker& worker) {
  return std::make_unique<WarmWorker>(workshop, worker);
}

}  // namespace poold
