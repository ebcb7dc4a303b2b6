#include "daemon/handlers/native.hpp"

#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <asio/this_coro.hpp>
#include <asio/use_awaitable.hpp>

#include "common/time.hpp"
#include "proto/json_view.hpp"

namespace poold {
namespace {

Duration sleep_time(std::string_view args) {
  const JsonView given = JsonView(args)["ms"];
  const double ms = given.is_number() ? given.number() : -1;
  if (ms < 0 || ms > 1e12) throw PermanentError(R"(sleep needs args such as {"ms": 250})");
  return Duration{static_cast<std::int64_t>(ms * 1000)};
}

asio::awaitable<std::string> noop(Context& /*job*/) {
  co_return std::string();
}

asio::awaitable<std::string> echo(Context& job) {
  co_return std::string(job.args());
}

/// With the loop's own type of executor, which makes each sleeper 100 bytes smaller than with steady_timer.
auto make_timer(const asio::any_io_executor& loop) {
  using Executor = asio::io_context::executor_type;
  return asio::steady_timer::rebind_executor<Executor>::other(*loop.target<Executor>());
}

asio::awaitable<std::string> sleep(Context& job) {
  auto timer = make_timer(co_await asio::this_coro::executor);
  timer.expires_after(sleep_time(job.args()));
  co_await timer.async_wait(asio::use_awaitable);
  co_return std::string();
}

}  // namespace

void add_builtins(Daemon& daemon) {
  daemon.coroutine("noop", noop).coroutine("echo", echo).coroutine("sleep", sleep);
}

}  // namespace poold
