#pragma once

// The event loop, as callbacks. This is the one place that deals with Asio's rule that a completion can still
// arrive after its object is gone: nothing here calls back once it has been cancelled or destroyed.

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "common/fd.hpp"
#include "common/time.hpp"

namespace asio {
class io_context;
}

namespace poold {

using Callback = std::function<void()>;

/// A base for objects that callbacks point to.
class Pinned {
 public:
  Pinned() = default;
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;

 protected:
  ~Pinned() = default;
};

/// Those who wait for something to clear. Each is called once, and must look for itself.
class WaitingList {
 public:
  void await(Callback callback) { waiting_.push_back(std::move(callback)); }
  void wake() {
    for (const Callback& callback : std::exchange(waiting_, {})) callback();
  }

 private:
  std::vector<Callback> waiting_;
};

class Loop : Pinned {
 public:
  Loop();
  ~Loop();

  void run();
  void stop();
  /// From any thread.
  void post(Callback callback);
  asio::io_context& context() { return *context_; }

 private:
  std::unique_ptr<asio::io_context> context_;
};

/// Runs its callback once in a later turn of the loop, however often it is asked meanwhile.
class Soon : Pinned {
 public:
  Soon(Loop& loop, Callback callback);
  ~Soon();
  void request() {
    if (!state_->requested) post();
  }

 private:
  struct Shared {
    Callback callback;
    bool requested = false;
  };
  void post();

  Loop& loop_;
  std::shared_ptr<Shared> state_;
};

class Timer : Pinned {
 public:
  Timer(Loop& loop, Callback callback);
  ~Timer();

  void at(MonoTime time);
  void after(Duration delay) { at(mono_now() + delay); }
  /// Leaves an earlier time as it is.
  void no_later_than(MonoTime time);
  void cancel();
  [[nodiscard]] bool is_set() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> state_;
};

/// Owns a descriptor and calls back, once per request, when it is ready.
class Watch : Pinned {
 public:
  enum class Event : std::uint8_t { readable, writable, hung_up };

  Watch(Loop& loop, Fd fd);
  ~Watch();

  [[nodiscard]] int fd() const;
  /// Does nothing if that event is already awaited.
  void await(Event event, Callback callback);

 private:
  struct Shared;
  std::shared_ptr<Shared> state_;
};

/// A timer on the wall clock. It also fires when that clock is set.
class WallTimer : Pinned {
 public:
  WallTimer(Loop& loop, Callback callback);
  void set(std::optional<WallTime> time);

 private:
  Watch watch_;
  Callback callback_;
  std::optional<WallTime> time_;
};

/// Calls back for each arrival of one of these signals.
class Signals : Pinned {
 public:
  Signals(Loop& loop, std::initializer_list<int> numbers, std::function<void(int)> callback);
  ~Signals();

 private:
  struct Shared;
  std::shared_ptr<Shared> state_;
};

}  // namespace poold
