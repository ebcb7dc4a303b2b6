#include "daemon/runtime/governor.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

constexpr Duration sample_time = std::chrono::milliseconds{500};

/// From the first line: "some avg10=0.00 avg60=0.00 avg300=0.00 total=12345".
std::optional<Duration> stall_time(const std::string& resource) {
  const std::string text = read_file("/proc/pressure/" + resource).value_or("");
  const auto micros = parse_integer(split(split(text, '\n').front(), '=').back());
  return micros ? std::optional(Duration{*micros}) : std::nullopt;
}

}  // namespace

Governor::Governor(Engine& engine) : engine_(engine), timer_(engine.loop, [this] { adjust(); }) {}

std::optional<Governor::Stalls> Governor::read_stalls() {
  const std::optional<Duration> cpu = stall_time("cpu");
  const std::optional<Duration> memory = stall_time("memory");
  if (!cpu || !memory) return std::nullopt;
  return Stalls{mono_now(), *cpu, *memory};
}

void Governor::configure() {
  pools_.clear();
  for (auto& [name, pool] : engine_.catalog().pools()) {
    if (!pool.exists || pool.rules.scaling != Scaling::elastic) continue;
    if (!read_stalls()) {
      log::write(log::Level::warn,
                 "the kernel gives no pressure figures, so this elastic pool scales as a dynamic one",
                 {.pool = name});
      continue;
    }
    pools_.push_back(&pool);
    engine_.scheduler.set_elastic_limit(pool, pool.elastic_limit.value_or(engine_.settings->cpus));
  }
}

void Governor::check() {
  const auto has_work = [](const Pool* pool) {
    return pool->crew.load() > 0 || (pool->tally[State::queued] > 0 && !pool->paused);
  };
  if (pools_.empty() || timer_.is_set() || std::ranges::none_of(pools_, has_work)) return;
  last_ = read_stalls();
  timer_.after(sample_time);
}

void Governor::adjust() {
  if (const std::optional<Stalls> now = read_stalls(); now && last_) {
    const std::chrono::duration<double> elapsed = now->at - last_->at;
    const Pressure pressure{(now->cpu - last_->cpu) / elapsed, (now->memory - last_->memory) / elapsed};
    for (Pool* pool : pools_) engine_.scheduler.set_elastic_limit(*pool, next_elastic_limit(*pool, pressure));
  }
  engine_.dispatcher.wake();
}

}  // namespace poold
