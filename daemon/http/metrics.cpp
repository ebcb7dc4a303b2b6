#include "daemon/http/metrics.hpp"

#include <filesystem>

#include "daemon/runtime/engine.hpp"
#include "proto/json_writer.hpp"

namespace poold {
namespace {

/// All under one value of the label `pool`.
struct PoolFigures {
  Tally tally;
  Meter::OfPool counts;
  Duration longest_wait{};
  int limit = 0;
  int workers = 0;
  int idle = 0;
  std::int64_t set_aside = 0;
  bool paused = false;
  bool stuck = false;
};

template <class Counts>
void add_counts(Counts& sum, const Counts& more) {
  std::ranges::transform(sum, more, sum.begin(), std::plus());
}

/// Each `map -j` has a pool of its own, so those share a label. No pool can have it as its name.
ByName<PoolFigures> figures_by_pool(Engine& engine) {
  ByName<PoolFigures> all;
  for (auto& [name, pool] : engine.catalog().pools()) {
    const bool is_temporary = engine.pools.is_temporary(pool);
    if (!is_temporary && !engine.pools.is_shown(pool)) continue;
    PoolFigures& figures = all[is_temporary ? "(map)" : name];
    const Meter::OfPool& counts = engine.meter.of(pool);
    figures.counts.wait.add(counts.wait);
    figures.counts.run.add(counts.run);
    figures.counts.workers_lost += counts.workers_lost;
    for (const auto& [handler_name, handler] : counts.handlers) {
      Meter::OfHandler& sum = figures.counts.handlers[handler_name.empty() ? "(unknown)" : handler_name];
      add_counts(sum.finished, handler.finished);
      add_counts(sum.failed_attempts, handler.failed_attempts);
    }
    if (!engine.pools.is_shown(pool)) continue;
    figures.tally.add(pool.all_jobs().as_stored(pool.job_limit()), +1);
    figures.longest_wait =
        std::max(figures.longest_wait, engine.pools.longest_wait(pool).value_or(Duration{}));
    figures.limit += pool.limit();
    figures.workers += pool.crew.size();
    figures.idle += pool.crew.idle();
    const SharedPool* shared = engine.shared.of(pool);
    figures.paused |= pool.paused || (shared != nullptr && shared->pause_state().holds());
    figures.set_aside += shared != nullptr ? shared->health().set_aside : 0;
    figures.stuck |= !engine.pools.problem_of(pool).empty();
  }
  // A series that begins at zero lets `increase` see a handler's first failure.
  for (const HandlerSettings& handler : engine.settings->handlers)
    all[handler.pool.value_or(std::string(default_pool))].counts.handlers.try_emplace(handler.name);
  return all;
}

/// Names of pools and handlers have no character that needs escaping.
std::string label(std::string_view name, std::string_view value) {
  return cat(name, "=\"", value, '"');
}

class Exposition {
 public:
  void begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = cat("poold_", name);
    append_all(text, "# HELP ", name_, ' ', help, "\n# TYPE ", name_, ' ', type, '\n');
  }

  template <class Value>
  void sample(const Strings& labels, Value value, std::string_view suffix = "") {
    append_all(text, name_, suffix, labels.empty() ? "" : cat('{', join(labels, ","), '}'), ' ',
               to_json(value), '\n');
  }

  void sample(Strings labels, const Histogram& histogram) {
    sample(labels, histogram.sum, "_sum");
    sample(labels, histogram.count(), "_count");
    labels.emplace_back();
    std::int64_t below = 0;
    for (std::size_t i = 0; i < histogram.counts.size(); ++i) {
      labels.back() = label("le", i < Histogram::bounds.size() ? to_json(Histogram::bounds[i]) : "+Inf");
      sample(labels, below += histogram.counts[i], "_bucket");
    }
  }

  std::string text;

 private:
  std::string name_;
};

void add_pools(Exposition& out, const ByName<PoolFigures>& pools) {
  const auto family = [&](std::string_view name, std::string_view type, std::string_view help,
                          auto value_of) {
    out.begin(name, type, help);
    for (const auto& [pool, figures] : pools) out.sample({label("pool", pool)}, value_of(figures));
  };
  using Of = const PoolFigures&;
  family("oldest_queued_seconds", "gauge", "How long the oldest queued job has waited to start.",
         [](Of pool) { return pool.longest_wait; });
  family("wait_seconds", "histogram", "From joining the queue to the start of an attempt.",
         [](Of pool) { return pool.counts.wait; });
  family("run_seconds", "histogram", "How long attempts ran.", [](Of pool) { return pool.counts.run; });
  family("workers", "gauge", "Workers alive.", [](Of pool) { return pool.workers; });
  family("workers_idle", "gauge", "Workers with no job.", [](Of pool) { return pool.idle; });
  family("workers_limit", "gauge", "The most workers that the pool may have now.",
         [](Of pool) { return pool.limit; });
  family("worker_restarts_total", "counter", "Warm workers that died, timed out, or did not start.",
         [](Of pool) { return pool.counts.workers_lost; });
  family("pool_paused", "gauge", "1 while the pool is paused.", [](Of pool) { return int{pool.paused}; });
  family("pool_stuck", "gauge", "1 while status reports a problem with the pool.",
         [](Of pool) { return int{pool.stuck}; });

  family("messages_set_aside_total", "counter", "Messages in a shared pool's stream that could not be read.",
         [](Of pool) { return pool.set_aside; });

  out.begin("jobs", "gauge", "Unfinished jobs.");
  for (const auto& [pool, figures] : pools) {
    for (const State state : {State::scheduled, State::blocked, State::queued, State::running})
      out.sample({label("pool", pool), label("state", name_of(state))}, figures.tally[state]);
  }
}

void add_handlers(Exposition& out, const ByName<PoolFigures>& pools) {
  out.begin("jobs_finished_total", "counter", "Jobs that reached a final state.");
  for (const auto& [pool, figures] : pools) {
    for (const auto& [handler, counts] : figures.counts.handlers) {
      for (const State state : final_states)
        out.sample({label("pool", pool), label("handler", handler), label("outcome", name_of(state))},
                   counts.finished[raw(state)]);
    }
  }
  out.begin("attempts_failed_total", "counter", "Attempts that failed, whether or not another followed.");
  for (const auto& [pool, figures] : pools) {
    for (const auto& [handler, counts] : figures.counts.handlers) {
      for (std::size_t reason = 1; reason < raw(Reason::dependency); ++reason)
        out.sample({label("pool", pool), label("handler", handler), label("reason", reason_names[reason])},
                   counts.failed_attempts[reason]);
    }
  }
}

Bytes size_of_store(const std::string& state_dir) {
  Bytes total = 0;
  for (const std::string_view suffix : {"", "-wal"}) {
    std::error_code absent;
    const std::uintmax_t size = std::filesystem::file_size(cat(state_dir, '/', store_file, suffix), absent);
    if (!absent) total += static_cast<Bytes>(size);
  }
  return total;
}

}  // namespace

std::string render_metrics(Engine& engine) {
  Exposition out;
  out.begin("build_info", "gauge", "The daemon's version.");
  out.sample({label("version", POOLD_VERSION)}, 1);
  const ByName<PoolFigures> pools = figures_by_pool(engine);
  add_pools(out, pools);
  add_handlers(out, pools);
  out.begin("commit_seconds", "histogram", "How long commits to the store took.");
  out.sample({}, engine.disk.commit_times());
  out.begin("store_bytes", "gauge", "The size of the store's files, less the output in logs/.");
  out.sample({}, size_of_store(engine.settings->state_dir));
  out.begin("store_writable", "gauge", "0 while commits fail.");
  out.sample({}, int{!engine.disk.failure()});
  return std::move(out.text);
}

}  // namespace poold
