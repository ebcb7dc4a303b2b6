#pragma once

// poold as a library: register C++ handlers by name, and get the whole daemon around them.
//
// Native handlers are cancelled cooperatively and share the daemon's fate: one that never returns keeps its
// worker, and one that crashes takes every pool down with it.

// clang-format off
#include <utility>  // Asio 1.22 needs this first.
#include <asio/awaitable.hpp>
// clang-format on

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace poold {

/// One attempt of a job, as its handler sees it. Valid until the handler returns.
class Context {
 public:
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  [[nodiscard]] virtual std::int64_t id() const = 0;
  /// From 1.
  [[nodiscard]] virtual std::uint32_t attempt() const = 0;
  /// JSON, as it was submitted.
  [[nodiscard]] virtual std::string_view args() const = 0;
  /// When the job's timeout passes, if it has one.
  [[nodiscard]] virtual std::optional<std::chrono::steady_clock::time_point> deadline() const = 0;
  /// True after a cancel, a timeout or a forced stop. Whatever the handler then returns is dropped.
  [[nodiscard]] virtual bool cancelled() const = 0;

  /// `fraction` runs from 0 to 1.
  virtual void progress(double fraction, std::string_view message) = 0;
  /// Adds a line to the job's stdout.
  virtual void log(std::string_view line) = 0;
  /// For coroutines: lets the rest of the daemon run, once the handler has had its time slice of 1 ms.
  virtual asio::awaitable<void> yield() = 0;

 protected:
  Context() = default;
  ~Context() = default;
};

/// Throw this to fail a job without using its retries. Any other exception fails only the attempt.
class PermanentError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Runs on the daemon's event loop, so it must not block. Once the job is cancelled, what it awaits throws.
/// Both kinds return the result as JSON text, or nothing for null.
using CoroutineHandler = std::function<asio::awaitable<std::string>(Context&)>;
/// Runs on its worker's own thread.
using BlockingHandler = std::function<std::string(Context&)>;
/// Runs on the event loop.
using ExceptionHook = std::function<void(std::string_view handler, Context&, std::exception_ptr)>;

class Daemon {
 public:
  Daemon();
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();

  /// These throw for a name that is taken or unusable.
  Daemon& coroutine(const std::string& name, CoroutineHandler handler);
  Daemon& blocking(const std::string& name, BlockingHandler handler);
  Daemon& on_exception(ExceptionHook hook);

  /// Does all that the poold program does, with its flags, and returns its exit status.
  /// Call it once, from the main thread.
  int run(int argc, char** argv);

 private:
  struct Registry;
  std::unique_ptr<Registry> registry_;
};

}  // namespace poold
