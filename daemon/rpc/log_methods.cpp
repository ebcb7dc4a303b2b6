// Reading a job's output.

#include "daemon/rpc/methods.hpp"
#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/job_options.hpp"
#include "daemon/runtime/queries.hpp"

namespace poold {
namespace {

struct LogRequest {
  JobId id{};
  Stream stream = Stream::out;
  Bytes offset = 0;
  std::optional<std::uint32_t> attempt;
  bool follow = false;
  /// Skips all but so many of the last bytes.
  std::optional<Bytes> tail;

  [[nodiscard]] OutputPiece read(const StreamLog& log) const {
    return log.read(tail ? std::max(offset, log.total() - *tail) : offset);
  }
};

void read_log(Call& call, LogRequest request);

void answer(Call& call, const OutputPiece& piece, std::uint32_t attempt, bool complete,
            std::string_view notice = {}) {
  JsonObject result;
  result.add_given("notice", notice);
  result.add("data", Binary{piece.data}).add("next", piece.next).add("cut", piece.cut);
  call.answer(result.add("eof", complete && piece.at_end).add("attempt", attempt));
}

/// Looks again when there is news of the job.
class LogFollower final : public Watcher {
 public:
  LogFollower(Call& call, const LogRequest& request)
      : Watcher(call.engine.watchers), call_(call), request_(request) {
    watch(request.id);
  }

  void on_output(JobId /*id*/, Stream stream, std::string_view /*bytes*/) override {
    if (stream == request_.stream) look_again();
  }
  void on_attempt_end() override { look_again(); }
  void on_end(const Ended& /*job*/, const Attempt& /*outcome*/) override { look_again(); }
  void on_stop(const Error& error) override { call_.fail(error); }

 private:
  void look_again() {
    if (std::exchange(woken_, true)) return;
    call_.engine.loop.post([call = call_.shared_from_this(), request = request_] {
      if (call->is_open()) read_log(*call, request);
    });
  }

  Call& call_;
  LogRequest request_;
  bool woken_ = false;
};

void read_stored(Call& call, const LogRequest& request, const StoredJob& job) {
  const Group& group = call.engine.catalog().group(job.group);
  call.caller.require_sight(job.id, group);
  const Attempt* found = nullptr;
  const auto consider = [&](const Attempt& attempt) {
    if (attempt.started_at && request.attempt.value_or(attempt.number) == attempt.number) found = &attempt;
  };
  std::ranges::for_each(job.earlier, consider);
  if (job.outcome) consider(*job.outcome);

  if (found == nullptr && request.attempt && !request.follow) {
    throw Invalid(cat("attempt: job ", job.id, " has no attempt ", *request.attempt, " among its last ",
                      attempts_shown));
  }
  if (found == nullptr) return answer(call, {}, 0, true);
  const KeptOutput kept = found->details ? found->details->output[raw(request.stream)] : KeptOutput{};
  const StreamLog log =
      job.shared
          ? StreamLog::of_tail(kept)
          : StreamLog(kept, call.engine.logs(group.key.durable).file(job.id, found->number, request.stream));
  answer(call, request.read(log), found->number, true);
}

/// False if the attempt that is asked for has ended.
bool read_live(Call& call, LogRequest request, const SharedPool::Glance& job) {
  const bool is_running = job.state == State::running;
  const std::uint32_t first_unended = job.attempts + (is_running ? 0 : 1);
  if (!request.attempt && (is_running || request.follow || job.attempts == 0))
    request.attempt = first_unended;
  if (request.attempt.value_or(0) < first_unended) return false;

  OutputPiece piece{.next = is_shared(request.id) ? request.offset : 0};
  const Run* run = call.engine.dispatcher.find(request.id);
  if (run != nullptr && run->output && request.attempt == first_unended)
    piece = request.read(run->output->stream(request.stream));
  if (request.follow && piece.data.empty() && piece.cut == 0) {
    call.watch<LogFollower>(request);
    call.step_aside();
  } else {
    const bool is_elsewhere = is_shared(request.id) && is_running && run == nullptr;
    answer(call, piece, *request.attempt, false,
           is_elsewhere ? "it runs on another host; its output comes here when the attempt ends" : "");
  }
  return true;
}

void read_log(Call& call, LogRequest request) {
  try {
    if (const std::optional<SharedPool::Glance> job = glance_at(call.engine, request.id);
        job && !is_final(job->state)) {
      call.caller.require_sight(request.id, *job->group);
      if (read_live(call, request, *job)) return;
    }
  } catch (const std::runtime_error& failure) {
    return call.fail(Error::from(failure));
  }
  call.engine.when_all_tried([self = call.shared_from_this(), request](const Error* failure) {
    read_jobs(
        self->engine, {request.id},
        self->then<JobPage>([request, failure = failure != nullptr ? std::optional(*failure) : std::nullopt](
                                Call& same, const JobPage& page) {
          if (page.jobs.empty()) throw unknown_job(request.id);
          if (failure && !page.jobs.front().outcome)
            throw Error(*failure);  // The output is in the commit that failed.
          read_stored(same, request, page.jobs.front());
        }));
  });
}

void logs(Call& call, const Fields& params, const Host& /*host*/) {
  read_log(
      call,
      {params.require("id", read_job_id), params.choice<Stream>("stream", stream_names).value_or(Stream::out),
       params.integer("offset", 0, raw(beyond_all_jobs)).value_or(0), params.integer("attempt", 1, 1 << 26),
       params.flag("follow"), params.integer("tail", 0, raw(beyond_all_jobs))});
}

}  // namespace

std::vector<Method> log_methods() {
  return {{"logs", {"id", "stream", "offset", "follow", "attempt", "tail"}, logs, Method::Sight::reads}};
}

}  // namespace poold
