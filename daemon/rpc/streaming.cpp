// Watchers through which a submitter follows its own jobs.

#include "daemon/rpc/connection.hpp"
#include "daemon/rpc/job_json.hpp"
#include "daemon/rpc/waiting.hpp"
#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

/// Passes on every byte of output, and holds the jobs back while the client is behind. The connection
/// outlives it.
class Follower : public Watcher {
 public:
  Follower(Call& call, bool stream)
      : Watcher(call.engine.watchers),
        engine_(call.engine),
        connection_(*call.connection()),
        stream_(stream) {}

  void on_output(JobId id, Stream stream, std::string_view bytes) override {
    if (!is_shared(id)) pass_on(id, stream, bytes, 0);
  }

  void on_tail(JobId id, Stream stream, const KeptOutput& tail) override {
    pass_on(id, stream, tail.bytes, tail.total - std::ssize(tail.bytes));
  }

  [[nodiscard]] bool is_congested() const override { return stream_ && connection_.is_congested(); }

 protected:
  Engine& engine_;
  Connection& connection_;
  bool stream_;

 private:
  void pass_on(JobId id, Stream stream, std::string_view bytes, Bytes cut) {
    if (!stream_) return;
    JsonObject params;
    params.add("id", id).add("stream", stream_names[raw(stream)]).add_given("cut", std::max<Bytes>(cut, 0));
    // A flood of text is several times quicker to encode this way than to escape.
    connection_.notify("output", bytes.size() < 4096 ? params.add("data", Binary{bytes})
                                                     : params.add("data", Base64{bytes}));
  }
};

class OwnJob final : public Follower {
 public:
  OwnJob(Call& call, JobId id, SubmissionRef submission, bool stream)
      : Follower(call, stream), call_(call), id_(id), submission_(std::move(submission)) {
    watch(id);
    if (stream) watch_turns();
  }

  void on_end(const Ended& job, const Attempt& outcome) override {
    if (std::exchange(ended_, true)) return;
    // A job with a history is read back from the store.
    std::string whole = submission_ && job.attempts <= 1 ? job_json(job, *submission_, outcome).text() : "";
    engine_.journal(*job.spec->group)
        .when_saved(
            [call = call_.shared_from_this(), id = id_, whole = std::move(whole)](const Error* failure) {
              if (failure != nullptr) return call->fail(*failure);
              if (!whole.empty()) return call->answer(whole);
              answer_with_job(*call, id);
            });
  }

  void on_turn() override {
    const std::optional<SharedPool::Glance> job = glance_at(engine_, id_);
    if (!job) return;
    const std::string notice = job->state == State::queued ? engine_.pools.hindrance(*job->group->pool) : "";
    // Less its figures, so that a countdown is told once.
    std::string gist = notice.substr(0, notice.find_first_of("0123456789", notice.find(" is ")));
    if (!notice.empty() && std::exchange(last_gist_, gist) != gist)
      connection_.notify("notice", JsonObject().add("message", notice));
  }

  void on_stop(const Error& error) override { call_.fail(error); }
  [[nodiscard]] bool claims_outcomes() const override { return !ended_ && call_.is_open(); }

 private:
  Call& call_;
  JobId id_;
  /// None for a job that an earlier submit made, or that is in a shared pool.
  SubmissionRef submission_;
  std::string last_gist_;
  bool ended_ = false;
};

class BatchFeed final : public Follower {
 public:
  BatchFeed(Call& call, const Batch& batch, bool stream) : Follower(call, stream) { watch(batch); }

  void on_end(const Ended& job, const Attempt& outcome) override {
    if (!stream_) return;
    JsonObject params;
    add_outcome(params.add("id", job.id).add("state", name_of(job.state)), &outcome);
    engine_.journal(*job.spec->group)
        .when_saved([weak = connection_.weak_from_this(), params = std::move(params)](const Error* failure) {
          const auto connection = weak.lock();
          if (connection && failure == nullptr) connection->notify("finished", params);
        });
  }

  void on_stop(const Error& /*error*/) override {}
  [[nodiscard]] bool claims_outcomes() const override { return stream_ && !connection_.has_hung_up(); }
};

}  // namespace

Done wait_for_own_job(Call& call, Intake::Receipt receipt, bool stream) {
  const std::optional<SharedPool::Glance> job = glance_at(call.engine, receipt.id);
  const bool is_shared_job = is_shared(receipt.id);
  const bool is_unfinished =
      is_shared_job ? job && !is_final(job->state) : call.engine.scheduler.jobs().find(receipt.id) != nullptr;
  if (is_unfinished)
    call.watch<OwnJob>(receipt.id,
                       receipt.duplicate || is_shared_job ? nullptr : call.engine.intake.last_submission(),
                       stream);
  call.step_aside();
  return [self = call.shared_from_this(), receipt, stream, is_unfinished](const Error* failure) {
    if (failure != nullptr) return self->fail(*failure);
    if (stream)
      self->connection()->notify(
          "accepted", JsonObject().add("id", receipt.id).add_given("duplicate", receipt.duplicate));
    if (!is_unfinished) answer_with_job(*self, receipt.id);
  };
}

std::unique_ptr<Watcher> make_batch_feed(Call& call, const Batch& batch, bool stream) {
  return std::make_unique<BatchFeed>(call, batch, stream);
}

}  // namespace poold
