#pragma once

// What daemons write to the stream: format 1. Each message is a JSON object on one line.
//
// On the subject of jobs, a JobMessage. On the subject of the log, {"host", "lease", "records": [...]}, where
// the member "do" names each record's kind and `id` is a job's number:
//
//   start    id, ticket, attempt                   this daemon takes the job's next attempt; `ticket` (by
//                                                  default `id`) is its message, and `attempt` defaults to 1
//   alive    id, claim, progress, message          and still has it; `claim` is the message with the start
//   end      id, claim, state, marks, outcome...   see EndRecord; `state` is by default succeeded
//   cancel   ids
//   forget   ids                                   a user pruned them
//   commit   order                                 all jobs of a submit_many are in
//   abort    order                                 they never will be
//   pause    paused, until
//   feed     owner, batch                          a client of this daemon is still adding to a batch
//   halt     owner, batch                          it should stop
//   close    owner, batch                          the batch has all its jobs
//   trim     from, floor, count, totals, pause, schedules    the messages below `floor` are to go

#include "daemon/core/scheduler.hpp"
#include "daemon/runtime/shared_pool.hpp"
#include "daemon/shared/names.hpp"
#include "proto/json_writer.hpp"
#include "proto/message_parser.hpp"

namespace poold::jetstream {

/// Throws for a body that is not one JSON object on one line.
const Message& parse_body(MessageParser& parser, std::string_view padded_body);
Sequence read_sequence(JsonView value);
WallTime read_time(JsonView value);

/// A job that has had a message before: one that is retried, or moved so that older messages can go.
struct Reissue {
  std::int64_t number = 0;
  /// The message that this one replaces.
  Sequence ticket{};
  Sequence last_end{};
  WallTime submitted_at;
  Marks marks;
  bool is_retry = false;
  bool holds_key = false;
};

struct JobMessage {
  JobMessage() = default;
  /// Checks it as a submit is checked, but for what depends on a config. Throws.
  explicit JobMessage(const Message& message);
  [[nodiscard]] std::string text() const;

  std::string handler;
  Uid owner{};
  std::string batch;
  bool batch_is_open = false;
  bool batch_is_halted = false;
  /// These two point into what it was made from.
  JsonView options_text;
  JsonView args;
  /// Only of one that was read.
  JobOptions options;
  /// Set for one of several that are accepted together.
  std::string order;
  std::optional<SharedPool::ScheduleRun> run;
  std::optional<Reissue> again;
};

/// The end of an attempt, with what the core of the daemon that wrote it made of that.
struct EndRecord {
  EndRecord() = default;
  /// Throws. The attempt is read apart, since most readers have no use for it.
  explicit EndRecord(const Fields& fields);
  static std::optional<Attempt> read_attempt(const Fields& fields);
  /// With no attempt for one that never began.
  [[nodiscard]] std::string text(Attempt* attempt) const;

  std::int64_t number = 0;
  Sequence claim{};
  /// The message with the job's end record before this one.
  Sequence previous{};
  State state = State::queued;
  Marks marks;
  /// Written by another daemon, after the lease ran out.
  bool is_takeover = false;
};

JsonObject record_of(std::string_view kind);
JsonObject record_of(std::string_view kind, const Batch& batch);
JsonObject& add_pause(JsonObject& record, SharedPool::Pause pause);
SharedPool::Pause read_pause(const Fields& fields);
JsonObject run_json(const SharedPool::ScheduleRun& run);
SharedPool::ScheduleRun read_run(JsonView value);

}  // namespace poold::jetstream
