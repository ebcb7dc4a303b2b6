// subscribe: a connection's stream of events.

#include "daemon/rpc/connection.hpp"
#include "daemon/rpc/methods.hpp"
#include "daemon/rpc/selectors.hpp"
#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/job_options.hpp"

namespace poold {
namespace {

struct EventFilter {
  std::vector<Event::Kind> kinds;
  const Pool* pool = nullptr;
  /// Any of these leaves only events of jobs.
  std::optional<std::string> handler;
  std::optional<std::string> batch;
  std::vector<std::string_view> states;
  std::vector<JobId> ids;

  [[nodiscard]] bool matches(const Event& event) const {
    const auto allows = [](const auto& list, const auto& value) {
      return list.empty() || std::ranges::find(list, value) != list.end();
    };
    if (!allows(kinds, event.kind) || (pool != nullptr && pool != event.pool)) return false;
    if (event.group == nullptr) return !handler && !batch && states.empty() && ids.empty();
    return (!handler || *handler == event.group->key.handler) &&
           (!batch || *batch == event.group->key.batch) && allows(states, event.state) &&
           (ids.empty() || std::ranges::binary_search(ids, event.id));
  }
};

/// The connection outlives it.
class Subscription final : public Events::Subscriber {
 public:
  Subscription(Call& call, EventFilter filter)
      : Subscriber(call.engine.events),
        engine_(call.engine),
        connection_(*call.connection()),
        filter_(std::move(filter)),
        flush_soon_(engine_.loop, [this] { flush(); }) {}

  void hear(const Event& event) override {
    if (!filter_.matches(event) || (event.group != nullptr && !connection_.caller().may_see(*event.group)))
      return;
    if (missed_ > 0 || backlog() > most_backlog) {
      ++missed_;
    } else {
      write(event);
    }
    flush_soon_.request();
  }

  void miss(const Pool& pool) override {
    if (filter_.pool != nullptr && filter_.pool != &pool) return;
    ++missed_;
    flush_soon_.request();
  }

 private:
  static constexpr std::size_t most_backlog = 8U << 20U;

  [[nodiscard]] std::size_t backlog() const { return held_.size() + unsaved_ + connection_.unsent(); }

  /// Names and states need no escaping, and a busy daemon has a million events a second.
  void write(const Event& event) {
    if (time_.empty()) time_ = format_time(wall_now());
    append_all(held_, R"({"jsonrpc":"2.0","method":"event","params":{"at":")", time_, R"(","type":")",
               event_kind_names[raw(event.kind)], R"(","state":")", event.state, R"(","pool":")",
               event.pool->name, '"');
    const auto add = [this](std::string_view name, const auto& value) {
      append_all(held_, ",\"", name, "\":");
      write_json(held_, value);
    };
    if (event.group != nullptr) {
      add("id", event.id);
      add("handler", event.group->key.handler);
      add("attempts", event.attempts);
      if (!event.group->key.batch.empty()) add("batch", event.group->key.batch);
      if (event.reason != Reason::none) add("reason", name_of(event.reason));
    } else if (event.kind == Event::Kind::worker) {
      add("slot", event.slot);
    } else {
      add("min_workers", event.pool->rules.min_workers);
      add("max_workers", event.pool->rules.max_workers);
    }
    held_ += "}}\n";
  }

  void flush() {
    time_.clear();
    if (missed_ > 0) report_missed();
    if (held_.empty() || unsaved_ > 0) return;
    unsaved_ = held_.size();
    engine_.when_all_saved(
        [this, alive = std::weak_ptr(alive_), lines = std::exchange(held_, {})](const Error* failure) {
          if (alive.expired()) return;
          unsaved_ = 0;
          if (failure == nullptr) connection_.write_lines(lines);
          flush();
        });
  }

  /// Once the reader has caught up, so that a gap is one gap.
  void report_missed() {
    if (held_.empty() && unsaved_ == 0 && !connection_.is_congested()) {
      connection_.notify("missed", JsonObject().add("count", std::exchange(missed_, 0)));
    } else if (!std::exchange(awaits_reader_, true)) {
      engine_.watchers.readers.await([this, alive = std::weak_ptr(alive_)] {
        if (alive.expired()) return;
        awaits_reader_ = false;
        flush_soon_.request();
      });
    }
  }

  Engine& engine_;
  Connection& connection_;
  EventFilter filter_;
  std::string held_;
  /// The size of the lines that wait for a commit.
  std::size_t unsaved_ = 0;
  /// Shared by the events of one turn of the loop.
  std::string time_;
  std::int64_t missed_ = 0;
  bool awaits_reader_ = false;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  Soon flush_soon_;
};

/// One name, or a list of them.
std::vector<std::size_t> read_choices(const Fields& params, std::string_view member,
                                      std::span<const std::string_view> names) {
  std::vector<std::size_t> chosen;
  params.read(member, [&](JsonView value) {
    for (const JsonView item : value.is_array() ? value.items() : std::vector{value})
      chosen.push_back(choose(item.string(), names));
    return true;
  });
  return chosen;
}

void subscribe(Call& call, const Fields& params, const Host& /*host*/) {
  EventFilter filter{.pool = read_pool(call, params),
                     .handler = params.string("handler"),
                     .batch = params.read("batch", read_name),
                     .ids = params.read("ids", read_job_ids).value_or(std::vector<JobId>{})};
  for (const std::size_t kind : read_choices(params, "type", event_kind_names))
    filter.kinds.push_back(static_cast<Event::Kind>(kind));
  const auto states = std::span(state_names).subspan(1);
  for (const std::size_t state : read_choices(params, "state", states))
    filter.states.push_back(states[state]);
  call.connection()->subscribe(std::make_unique<Subscription>(call, std::move(filter)));
  call.answer(JsonObject());
}

}  // namespace

std::vector<Method> event_methods() {
  return {{"subscribe", {"type", "pool", "handler", "batch", "state", "ids"}, subscribe}};
}

}  // namespace poold
