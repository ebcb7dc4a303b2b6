// The benchmark's client: bench-load KIND name=value... [-- COMMAND...]. It prints the seconds that it took.

#include <algorithm>
#include <chrono>
#include <iostream>

#include "bench/load/load.hpp"

int main(int argc, char** argv) try {
  using namespace poold;
  using namespace poold::bench;
  const Strings arguments(argv + 1, argv + argc);
  const auto dashes = std::ranges::find(arguments, "--");
  Plan plan;
  if (dashes != arguments.end()) plan.command.assign(dashes + 1, arguments.end());
  for (const std::string& word : std::span(arguments.begin(), dashes)) {
    plan.values[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }

  constexpr auto kinds =
      std::to_array<std::string_view>({"poold", "redis", "beanstalkd", "pipes", "repeat", "latency"});
  constexpr std::array loads{load_poold, load_redis,     load_beanstalkd,
                             load_pipes, run_repeatedly, measure_latency};
  const auto load = loads.at(choose(arguments.at(0), kinds));
  const auto start = std::chrono::steady_clock::now();
  load(plan);
  if (load != measure_latency)
    std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << '\n';
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "bench-load: " << failure.what() << '\n';
  return 1;
}
