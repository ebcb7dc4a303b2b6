// poold with native handlers that do what the tests need, and with a disk that fails on request.

#include <poold/poold.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>
#include <csignal>
#include <fstream>
#include <iostream>
#include <thread>

#include "tests/support/faulty_disk.hpp"

namespace {

using poold::Context;
using Awaitable = asio::awaitable<std::string>;

std::string text_of(const Context& job) {
  return std::string(job.args().substr(1, job.args().size() - 2));
}

std::string describe(Context& job) {
  job.log("a line");
  job.progress(0.25, "begun");
  const auto word = [](bool value) { return value ? "true" : "false"; };
  return "{\"id\":" + std::to_string(job.id()) + ",\n\"attempt\":" + std::to_string(job.attempt()) +
         ",\"deadline\":" + word(job.deadline().has_value()) + ",\"cancelled\":" + word(job.cancelled()) +
         ",\"thread\":" + std::to_string(::gettid()) + "}";
}

std::string misbehave(Context& job) {
  const std::string how = text_of(job);
  if (how == "permanent") throw poold::PermanentError("no use");
  if (how == "odd") throw 42;  // NOLINT(*-exception-baseclass): that is the case under test
  if (how == "not json") return "{oops";
  if (how == "die") std::ignore = std::raise(SIGKILL);
  throw std::runtime_error(how);
}

std::string record(Context& job) {
  std::ofstream("trace", std::ios::app) << "run " + text_of(job) + " 0\n";
  return {};
}

/// For as long as the file that it is given exists.
std::string hog(Context& job) {
  const std::string path(job.args().substr(1, job.args().size() - 2));
  while (::access(path.c_str(), F_OK) == 0) std::this_thread::sleep_for(std::chrono::milliseconds{5});
  return {};
}

template <std::string (*Handler)(Context&)>
Awaitable as_coroutine(Context& job) {
  co_return Handler(job);
}

Awaitable spin(Context& job) {
  job.log("spinning");
  for (;;) co_await job.yield();
}

Awaitable await_forever(Context& job) {
  job.log("waiting");
  asio::steady_timer timer(co_await asio::this_coro::executor, std::chrono::hours{1});
  co_await timer.async_wait(asio::use_awaitable);
  co_return "1";
}

std::string block_until_cancelled(Context& job) {
  job.log("blocking");
  while (!job.cancelled() || job.args() == "\"deaf\"")
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  return "1";
}

std::string own_child(Context& job) {
  return std::to_string(
      WEXITSTATUS(std::system(text_of(job).c_str())));  // NOLINT(cert-env33-c): as a user's code may
}

void report(std::string_view handler, Context& job, const std::exception_ptr& /*failure*/) {
  std::cerr << "hook: " + std::string(handler) + " " + std::to_string(job.id()) + "\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (const char* control = std::getenv("FAULTY_DISK")) install_faulty_disk(control);
  poold::Daemon daemon;
  daemon.coroutine("describe", as_coroutine<describe>).blocking("describe_blocking", describe);
  daemon.coroutine("misbehave", as_coroutine<misbehave>).blocking("misbehave_blocking", misbehave);
  daemon.coroutine("record", as_coroutine<record>).blocking("record_blocking", record);
  daemon.coroutine("spin", spin).coroutine("await", await_forever).blocking("block", block_until_cancelled);
  daemon.coroutine("hog_the_loop", as_coroutine<hog>);
  return daemon.blocking("own_child", own_child).on_exception(report).run(argc, argv);
}
