// A daemon with handlers of its own. It takes poold's flags and config, and poolctl drives it.

#include <poold/poold.hpp>

#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>

namespace {

/// poolctl submit --wait countdown 3
asio::awaitable<std::string> countdown(poold::Context& job) {
  asio::steady_timer timer(co_await asio::this_coro::executor);
  for (int left = std::stoi(std::string(job.args())); left > 0; --left) {
    job.log(std::to_string(left));
    timer.expires_after(std::chrono::milliseconds{10});
    co_await timer.async_wait(asio::use_awaitable);
  }
  co_return R"("lift-off")";
}

/// poolctl submit --wait count_primes 1000000
std::string count_primes(poold::Context& job) {
  const long limit = std::stol(std::string(job.args()));
  long primes = 0;
  for (long number = 2; number <= limit && !job.cancelled(); ++number) {
    long divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    primes += divisor * divisor > number ? 1 : 0;
    if (number % 100'000 == 0) job.progress(static_cast<double>(number) / static_cast<double>(limit), "");
  }
  return std::to_string(primes);
}

}  // namespace

int main(int argc, char** argv) {
  return poold::Daemon()
      .coroutine("countdown", countdown)
      .blocking("count_primes", count_primes)
      .run(argc, argv);
}
