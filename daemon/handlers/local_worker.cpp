#include "daemon/handlers/local_worker.hpp"

#include "daemon/handlers/native.hpp"

#include <asio/bind_cancellation_slot.hpp>
#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/use_awaitable.hpp>
#include <atomic>

#include "daemon/handlers/process_job.hpp"
#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

class LocalWorker final : public Runner, public Context {
 public:
  LocalWorker(Workshop& workshop, Worker& worker) : workshop_(workshop), worker_(worker) {}

  void launch() override {
    asio::co_spawn(
        workshop_.engine.loop.context(), serve(),
        asio::bind_cancellation_slot(cancellation_.slot(), [this](const std::exception_ptr& failure) {
          if (failure) std::rethrow_exception(failure);
          dispatcher().gone(worker_);
        }));
  }

  void start(Run& run) override {
    run_ = &run;
    cancelled_.store(false, std::memory_order_relaxed);
    slice_start_ = dispatcher().recent_time();
    resume();
  }

  void stop(Run& run) override {
    const bool again = cancelled_.exchange(true);
    if (process_) {
      process_->stop();
    } else if (!again && run.handler->native->coroutine) {
      cancellation_.emit(asio::cancellation_type::terminal);
    }
  }

  void retire() override {
    retired_ = true;
    if (parked_) resume();
  }

  [[nodiscard]] std::int64_t id() const override { return number_of(run_->id); }
  [[nodiscard]] std::uint32_t attempt() const override { return run_->record.number; }
  [[nodiscard]] std::string_view args() const override { return run_->args; }
  [[nodiscard]] std::optional<std::chrono::steady_clock::time_point> deadline() const override {
    return run_->timeout > Duration::zero() ? std::optional(run_->deadline) : std::nullopt;
  }
  [[nodiscard]] bool cancelled() const override { return cancelled_; }

  void progress(double fraction, std::string_view message) override {
    on_loop(
        [this, fraction, text = std::string(message)] { Dispatcher::set_progress(*run_, fraction, text); });
  }

  void log(std::string_view line) override {
    on_loop([this, text = cat(line, '\n')] { dispatcher().write(*run_, Stream::out, text); });
  }

  asio::awaitable<void> yield() override {
    if (mono_now() - slice_start_ < Dispatcher::time_slice) co_return;
    co_await asio::post(workshop_.engine.loop.context(), asio::use_awaitable);
    slice_start_ = mono_now();
  }

 private:
  using Resumer = asio::async_result<asio::use_awaitable_t<>, void()>::handler_type;

  Dispatcher& dispatcher() { return workshop_.engine.dispatcher; }

  asio::awaitable<void> serve() {
    dispatcher().ready(worker_);
    while (!retired_) {
      co_await park();
      if (run_ == nullptr) continue;
      const NativeHandler* native = run_->handler->native.get();
      try {
        if (native != nullptr && native->coroutine) {
          run_->record.result = co_await native->coroutine(*this);
        } else {
          begin_elsewhere();
          co_await park();
        }
      } catch (...) {
        failure_ = std::current_exception();
      }
      if (cancelled_.load(std::memory_order_relaxed)) co_await asio::this_coro::reset_cancellation_state();
      conclude();
    }
  }

  asio::awaitable<void> park() {
    return asio::async_initiate<const asio::use_awaitable_t<>&, void()>(
        [this](Resumer&& resumer) { parked_.emplace(std::move(resumer)); }, asio::use_awaitable);
  }

  /// Runs the coroutine here and now, until it next waits.
  void resume() {
    Resumer resumer = std::move(*parked_);  // NOLINT(*-unchecked-optional-access): it is parked between jobs
    parked_.reset();
    resumer();
  }

  void begin_elsewhere() {
    if (!run_->handler->native) {
      process_ = std::make_unique<ProcessJob>(workshop_, *run_, [this] { resume(); });
      return;
    }
    if (!thread_) thread_ = std::make_unique<Background>("poold-handler");
    on_thread_ = true;
    thread_->run([this] {
      std::string result;
      std::exception_ptr failure;
      try {
        result = run_->handler->native->blocking(*this);
      } catch (...) {
        failure = std::current_exception();
      }
      workshop_.engine.loop.post([this, result = std::move(result), failure = std::move(failure)]() mutable {
        run_->record.result = std::move(result);
        failure_ = std::move(failure);
        resume();
      });
    });
  }

  void conclude() {
    on_thread_ = false;
    process_.reset();
    if (failure_) {
      report(std::exchange(failure_, nullptr));
    } else if (!run_->record.result.empty()) {
      check_result();
    }
    dispatcher().finish(*std::exchange(run_, nullptr));
  }

  void check_result() {
    Attempt& record = run_->record;
    try {
      JsonView(record.result).check_limits("its size");
      if (record.result != run_->args) record.result = workshop_.parser.checked(record.result);
    } catch (const Error& problem) {
      record.fail(Reason::error, cat("the handler's result is unusable: ", problem.what()));
      run_->may_retry = false;
    }
  }

  void report(const std::exception_ptr& failure) {
    try {
      std::rethrow_exception(failure);
    } catch (const std::exception& error) {
      run_->record.fail(Reason::error, error.what());
      run_->may_retry = dynamic_cast<const PermanentError*>(&error) == nullptr;
    } catch (...) {
      run_->record.fail(Reason::error, "the handler threw something that is not a std::exception");
    }
    if (!workshop_.on_exception || cancelled_) return;
    try {
      workshop_.on_exception(run_->handler->name, *this, failure);
    } catch (...) {
      log::error("the exception hook threw");
    }
  }

  /// A blocking handler's calls queue up ahead of its result, so they still find its run.
  void on_loop(Callback deed) {
    if (on_thread_) {
      workshop_.engine.loop.post(std::move(deed));
    } else {
      deed();
    }
  }

  Workshop& workshop_;
  Worker& worker_;
  Run* run_ = nullptr;
  std::optional<Resumer> parked_;
  asio::cancellation_signal cancellation_;
  std::exception_ptr failure_;
  MonoTime slice_start_;
  std::atomic<bool> cancelled_ = false;
  bool on_thread_ = false;
  bool retired_ = false;
  std::unique_ptr<ProcessJob> process_;
  std::unique_ptr<Background> thread_;
};

}  // namespace

std::unique_ptr<Runner> make_local_worker(Workshop& workshop, Worker& worker) {
  return std::make_unique<LocalWorker>(workshop, worker);
}

}  // namespace poold
