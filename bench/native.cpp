// A daemon whose handlers do nothing, on pooled workers and on ones made for each job.

#include <poold/poold.hpp>

#include <asio/co_spawn.hpp>
#include <asio/post.hpp>
#include <asio/use_awaitable.hpp>
#include <thread>

namespace {

asio::awaitable<std::string> pooled_coroutine(poold::Context& /*job*/) {
  co_return std::string();
}

asio::awaitable<std::string> new_coroutine(poold::Context& job) {
  const auto loop = co_await asio::this_coro::executor;
  co_return co_await asio::co_spawn(loop, pooled_coroutine(job), asio::use_awaitable);
}

asio::awaitable<std::string> new_thread(poold::Context& /*job*/) {
  std::thread thread;
  co_await asio::async_initiate<const asio::use_awaitable_t<>&, void()>(
      [&thread](auto resume) {
        thread = std::thread([resume = std::move(resume)]() mutable { asio::post(std::move(resume)); });
      },
      asio::use_awaitable);
  thread.join();
  co_return std::string();
}

}  // namespace

int main(int argc, char** argv) {
  poold::Daemon daemon;
  daemon.coroutine("pooled_coroutine", pooled_coroutine)
      .coroutine("new_coroutine", new_coroutine)
      .coroutine("new_thread", new_thread);
  daemon.blocking("pooled_thread", [](poold::Context& /*job*/) { return std::string(); });
  return daemon.run(argc, argv);
}
