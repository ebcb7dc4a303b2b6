#include "daemon/runtime/loop.hpp"

#include <sys/timerfd.h>

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/signal_set.hpp>
#include <asio/steady_timer.hpp>

#include "common/text.hpp"

namespace poold {

using Executor = asio::io_context::executor_type;

Loop::Loop() : context_(std::make_unique<asio::io_context>(1)) {}
Loop::~Loop() = default;

void Loop::run() {
  const auto guard = asio::make_work_guard(*context_);
  context_->run();
}

void Loop::stop() {
  context_->stop();
}
void Loop::post(Callback callback) {
  asio::post(*context_, std::move(callback));
}

Soon::Soon(Loop& loop, Callback callback) : loop_(loop), state_(std::make_shared<Shared>()) {
  state_->callback = std::move(callback);
}

Soon::~Soon() {
  state_->requested = false;
}

void Soon::post() {
  state_->requested = true;
  asio::post(loop_.context(), [state = state_] {
    if (std::exchange(state->requested, false)) state->callback();
  });
}

struct Timer::Shared {
  using Clock = std::chrono::steady_clock;
  Shared(Loop& loop, Callback call) : timer(loop.context()), callback(std::move(call)) {}

  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer;
  Callback callback;
  std::uint64_t turn = 0;
  bool is_set = false;
};

Timer::Timer(Loop& loop, Callback callback) : state_(std::make_shared<Shared>(loop, std::move(callback))) {}
Timer::~Timer() {
  cancel();
}

void Timer::at(MonoTime time) {
  state_->is_set = true;
  state_->timer.expires_at(time);
  state_->timer.async_wait([state = state_, turn = ++state_->turn](std::error_code /*cancelled*/) {
    if (turn == state->turn && std::exchange(state->is_set, false)) state->callback();
  });
}

void Timer::no_later_than(MonoTime time) {
  if (!state_->is_set || time < state_->timer.expiry()) at(time);
}

void Timer::cancel() {
  if (std::exchange(state_->is_set, false)) state_->timer.cancel();
}

bool Timer::is_set() const {
  return state_->is_set;
}

struct Watch::Shared {
  explicit Shared(Loop& loop) : descriptor(loop.context()) {}

  asio::posix::basic_stream_descriptor<Executor> descriptor;
  std::array<bool, 3> awaited{};
  Fd fd;
};

Watch::Watch(Loop& loop, Fd fd) : state_(std::make_shared<Shared>(loop)) {
  state_->descriptor.assign(fd.get());
  state_->fd = std::move(fd);
}

Watch::~Watch() {
  state_->descriptor.release();
  state_->fd = Fd();
}

int Watch::fd() const {
  return state_->fd.get();
}

void Watch::await(Event event, Callback callback) {
  using Base = asio::posix::descriptor_base;
  static constexpr std::array waits{Base::wait_read, Base::wait_write, Base::wait_error};
  if (std::exchange(state_->awaited[raw(event)], true)) return;
  state_->descriptor.async_wait(waits[raw(event)],
                                [state = state_, event, callback = std::move(callback)](std::error_code) {
                                  state->awaited[raw(event)] = false;
                                  if (state->fd) callback();
                                });
}

WallTimer::WallTimer(Loop& loop, Callback callback)
    : watch_(loop,
             checked_fd(::timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK), "cannot make a timer")),
      callback_(std::move(callback)) {}

void WallTimer::set(std::optional<WallTime> time) {
  if (std::exchange(time_, time) == time) return;
  itimerspec when{};
  if (time) {
    const std::int64_t micros = std::max<std::int64_t>(time->time_since_epoch().count(), 1);
    when.it_value = {micros / 1'000'000, micros % 1'000'000 * 1000};
  }
  ::timerfd_settime(watch_.fd(), TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &when, nullptr);
  watch_.await(Watch::Event::readable, [this] {
    std::uint64_t expirations = 0;
    std::ignore = ::read(watch_.fd(), &expirations, sizeof expirations);
    time_.reset();
    callback_();
  });
}

struct Signals::Shared : std::enable_shared_from_this<Shared> {
  explicit Shared(Loop& loop) : set(loop.context()) {}

  void await() {
    set.async_wait([weak = weak_from_this()](std::error_code error, int number) {
      const auto self = weak.lock();
      if (error || !self) return;
      self->await();
      self->callback(number);
    });
  }

  asio::basic_signal_set<Executor> set;
  std::function<void(int)> callback;
};

Signals::Signals(Loop& loop, std::initializer_list<int> numbers, std::function<void(int)> callback)
    : state_(std::make_shared<Shared>(loop)) {
  sigset_t mask;
  sigemptyset(&mask);
  for (const int number : numbers) {
    state_->set.add(number);
    sigaddset(&mask, number);
  }
  ::pthread_sigmask(SIG_UNBLOCK, &mask, nullptr);  // The parent may have left them blocked.
  state_->callback = std::move(callback);
  state_->await();
}

Signals::~Signals() = default;

}  // namespace poold
