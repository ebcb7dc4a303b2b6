#include "daemon/rpc/job_json.hpp"

#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/exec_args.hpp"

namespace poold {
namespace {

constexpr std::string_view reader_is_behind = "whoever reads the output of its batch is behind";

std::optional<std::string_view> unless_empty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

JsonObject begin_job(JobId id, const Group& group, State state, std::string_view args,
                     std::uint32_t attempts) {
  JsonObject object;
  object.add("id", id)
      .add("handler", group.key.handler)
      .add("pool", group.pool->name)
      .add("state", name_of(state));
  const std::string without_input =
      group.key.handler == exec_handler ? without_members(JsonView(args), {"stdin", "umask"}) : "";
  object.add("args", JsonView(without_input.empty() ? args : without_input)).add("attempts", attempts);
  return std::move(object.add("uid", group.key.owner).add_given("batch", group.key.batch));
}

void add_options(JsonObject& object, std::string_view options, std::optional<Priority> priority = {}) {
  for (const JsonView::Member& member : JsonView(options).members()) {
    if (!priority || !member.is("priority")) object.add(member.name.string(), member.value);
  }
  if (priority.value_or(0) != 0) object.add("priority", priority);
}

std::string why_blocked(Engine& engine, const Group& group, const Obstacle& obstacle) {
  switch (obstacle.kind) {
    case Obstacle::Kind::dependency:
      return cat("it follows job ", obstacle.other, ", which has not succeeded yet");
    case Obstacle::Kind::serial:
      return cat("job ", obstacle.other, " has the same serial value and comes first");
    case Obstacle::Kind::suspect:
      return cat("the daemon kept dying under both it and job ", obstacle.other,
                 ", so they run one at a time");
    case Obstacle::Kind::no_handler:
      return group.key.handler == exec_handler
                 ? "allow_exec is off; turn it on and reload, or cancel the job"
                 : "its handler has left the config; put it back and reload, or cancel the job";
    case Obstacle::Kind::no_pool:
      break;
  }
  return group.pool->exists ? cat("pool ", group.pool->name, " has become a warm pool")
                            : engine.pools.hindrance(*group.pool);
}

std::string why_queued(Engine& engine, const Pool& pool) {
  if (std::string hindrance = engine.pools.hindrance(pool); !hindrance.empty()) return hindrance;
  if (engine.shutdown.state() == "stopping")
    return "the daemon is stopping; the job stays for the next start";
  if (pool.crew.load() >= pool.job_limit())
    return cat("pool ", pool.name, " is at its limit of ", counted(pool.limit(), "worker"));
  if (engine.scheduler.at_max_running())
    return cat("the daemon is at its max_running of ", engine.settings->max_running);
  if (!engine.descriptors.has_room_for_process())
    return "the daemon is short of file descriptors; raise its ulimit -n";
  if (pool.rules.start_interval > Duration::zero()) {
    return cat("the rate of pool ", pool.name, " allows one start every ",
               format_duration(pool.rules.start_interval));
  }
  return pool.crew.count(Phase::starting) > 0 ? "a worker is starting" : "it is waiting for its turn";
}

void add_history(JsonObject& object, const StoredJob& job) {
  std::vector<JsonObject> history;
  for (const Attempt& attempt : job.earlier)
    add_outcome(history.emplace_back().add("attempt", attempt.number), &attempt);
  object.add_given("history", history);
}

std::string why_waiting_shared(Engine& engine, const Group& group, const SharedStanding& job) {
  if (job.state == State::scheduled)
    return "it is due in " + format_duration(job.due.value_or(WallTime{}) - wall_now());
  if (job.state != State::queued) return {};
  if (std::string hindrance = engine.pools.hindrance(*group.pool); !hindrance.empty()) return hindrance;
  return group.runnable ? "it is waiting for a free worker on any host"
                        : "it is waiting for a host that has its handler; this one has not";
}

JsonObject shared_job_json(Engine& engine, const StoredJob& job, const SharedStanding& standing) {
  const Group& group = engine.catalog().group(job.group);
  JsonObject object = begin_job(job.id, group, standing.state, job.args, standing.attempts);
  add_options(object, job.options);
  Attempt so_far{.started_at = standing.started_at};
  so_far.detail().progress = standing.progress;
  so_far.detail().message = standing.message;
  add_outcome(object.add("submitted_at", job.submitted_at), job.outcome ? &*job.outcome : &so_far);
  object.add_given("host", standing.host).add_given("waiting", why_waiting_shared(engine, group, standing));
  add_history(object.add_given("due_at", standing.due), job);
  return object;
}

}  // namespace

State state_of(Engine& engine, const StoredJob& job) {
  if (job.shared) return job.shared->state;
  if (const Job* live = engine.scheduler.jobs().find(job.id)) return live->state;
  return job.outcome ? job.outcome->state : State::running;
}

void add_outcome(JsonObject& object, const Attempt* attempt) {
  static const Attempt no_attempt;
  static const AttemptDetails no_details;
  const Attempt& shown = attempt != nullptr ? *attempt : no_attempt;
  const AttemptDetails& details = shown.details ? *shown.details : no_details;
  const bool has_ended = shown.finished_at != WallTime{};
  object.add("result", JsonView(has_ended ? shown.result : std::string_view()))
      .add("reason", unless_empty(name_of(shown.reason)))
      .add("error", unless_empty(details.error))
      .add("exit_code", details.exit_code)
      .add("signal", details.signal)
      .add("progress", details.progress)
      .add_given("message", details.message)
      .add("started_at", shown.started_at)
      .add("finished_at", has_ended ? std::optional(shown.finished_at) : std::nullopt);
  if (details.cpu_time > Duration::zero()) object.add("cpu_time", details.cpu_time);
  object.add_given(details.peak_is_only_a_bound ? "peak_memory_below" : "peak_memory", details.peak_memory);
  object.add_given("stdout_bytes", details.output[0].total)
      .add_given("stderr_bytes", details.output[1].total);
}

JsonObject job_json(Engine& engine, const StoredJob& job) {
  if (job.shared) return shared_job_json(engine, job, *job.shared);
  const Group& group = engine.catalog().group(job.group);
  const Job* live = engine.scheduler.jobs().find(job.id);
  const Attempt* outcome = live == nullptr && job.outcome ? &*job.outcome : nullptr;
  std::uint32_t attempts = job.earlier.empty() ? 1 : job.earlier.back().number + 1;
  if (live != nullptr || outcome != nullptr) attempts = live != nullptr ? live->attempts : outcome->number;

  JsonObject object = begin_job(job.id, group, state_of(engine, job), job.args, attempts);
  add_options(object, job.options,
              live != nullptr ? std::optional(engine.scheduler.priority_of(job.id, *live)) : std::nullopt);
  Attempt so_far;
  if (const Run* run = engine.dispatcher.find(job.id)) {
    so_far.started_at = run->stage == Run::Stage::committing ? wall_now() : run->record.started_at;
    if (const auto& details = run->record.details) {
      so_far.detail().progress = details->progress;
      so_far.detail().message = details->message;
    }
  }
  add_outcome(object.add("submitted_at", job.submitted_at), outcome != nullptr ? outcome : &so_far);
  if (live != nullptr) object.add_given("waiting", why_waiting(engine, job.id, *live));
  if (live != nullptr && live->state == State::scheduled)
    object.add("due_at", engine.scheduler.due_of(job.id, *live));

  add_history(object, job);
  return object;
}

JsonObject briefly(const JsonObject& job) {
  constexpr std::size_t longest = 1024;
  JsonObject brief;
  for (const auto& [quoted_name, value] : JsonView(job.text()).members()) {
    const std::string name = quoted_name.string();
    const std::string_view text = value.text();
    if (name == "history") continue;
    if (text.size() <= longest || (name != "args" && name != "result" && name != "error")) {
      brief.add(name, value);
    } else if (name == "error") {
      const std::string error = value.string();
      brief.add(name, error.substr(error.size() - std::min(error.size(), longest)));
    } else {
      brief.add(name, JsonView()).add(name + "_start", text.substr(0, longest));
    }
  }
  return brief;
}

JsonObject job_json(const Ended& job, const Submission& submission, const Attempt& outcome) {
  JsonObject object =
      begin_job(job.id, *job.spec->group, job.state, submission.args_of(job.id), job.attempts);
  add_options(object, submission.options);
  add_outcome(object.add("submitted_at", submission.submitted_at), &outcome);
  return object;
}

std::string why_waiting(Engine& engine, JobId id, const Job& job) {
  const Scheduler& scheduler = engine.scheduler;
  const Group& group = *job.spec->group;
  if (job.state == State::queued && engine.watchers.is_congested(id, group))
    return std::string(reader_is_behind);
  if (job.state == State::queued) return why_queued(engine, *group.pool);
  if (const Run* run = engine.dispatcher.find(id); run != nullptr && run->stage == Run::Stage::committing) {
    return engine.disk.failure() ? engine.disk.failure()->what() : "";
  }
  if (job.state == State::scheduled) {
    const std::string wait = format_duration(scheduler.due_of(id, job).value_or(WallTime{}) - wall_now());
    return scheduler.marks_of(id, job).due
               ? cat("attempt ", job.attempts, " failed; the next is due in ", wait)
               : "it is due in " + wait;
  }
  const std::optional<Obstacle> obstacle =
      job.state == State::blocked ? scheduler.obstacle_of(id, job) : std::nullopt;
  if (obstacle) return why_blocked(engine, group, *obstacle);
  return job.state == State::blocked ? std::string(reader_is_behind) : "";
}

}  // namespace poold
