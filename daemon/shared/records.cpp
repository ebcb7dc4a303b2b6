#include "daemon/shared/records.hpp"

#include "common/base64.hpp"
#include "daemon/runtime/job_options.hpp"
#include "proto/limits.hpp"

namespace poold::jetstream {
namespace {

JsonObject& add_marks(JsonObject& object, const Marks& marks) {
  object.add_given("attempts", marks.attempts).add_given("failures", marks.failures);
  return object.add_given("crashes", marks.crashes).add_given("due", marks.due);
}

Marks read_marks(const Fields& fields) {
  return {.attempts = static_cast<std::uint32_t>(fields.integer("attempts", 0, (1 << 26) - 2).value_or(0)),
          .failures = static_cast<std::int32_t>(fields.integer("failures", 0, limits::retries).value_or(0)),
          .crashes =
              static_cast<std::int32_t>(fields.integer("crashes", 0, Scheduler::fatal_crashes).value_or(0)),
          .due = fields.read("due", read_time)};
}

Reissue read_reissue(JsonView value) {
  const auto members = value.members();
  const Fields fields(members);
  return {raw(fields.require("id", read_sequence)),
          fields.require("ticket", read_sequence),
          fields.require("last_end", read_sequence),
          fields.require("submitted_at", read_time),
          read_marks(fields),
          fields.flag("retry"),
          fields.flag("holds_key")};
}

}  // namespace

const Message& parse_body(MessageParser& parser, std::string_view padded_body) {
  const std::string_view body = trim(padded_body);
  if (body.find('\n') != std::string_view::npos || body.find('\r') != std::string_view::npos)
    throw Invalid("it has more than one line");
  const Message& message = parser.parse(padded_body);
  if (!message.whole.is_object()) throw Invalid("it is not an object");
  return message;
}

Sequence read_sequence(JsonView value) {
  return Sequence{value.integer(0, numbers_per_home - 1)};
}

WallTime read_time(JsonView value) {
  return parse_time(value.string());
}

JobMessage::JobMessage(const Message& message) {
  const Fields fields(message.members);
  fields.allow_only(
      {"handler", "owner", "args", "batch", "open", "halted", "options", "order", "run", "again"});
  handler = fields.require("handler", [](JsonView name) { return name.string(); });
  check_name(handler);
  owner = static_cast<Uid>(fields.require("owner", [](JsonView uid) { return uid.integer(0, UINT32_MAX); }));
  batch = fields.read("batch", read_name).value_or("");
  batch_is_open = fields.flag("open");
  batch_is_halted = fields.flag("halted");
  options_text = fields["options"] ? fields["options"] : JsonView("{}");
  if (fields["options"]) {
    const auto members = options_text.members();
    Fields(members).allow_only({"timeout", "kill_grace", "retries", "backoff", "max_backoff", "on_interrupt",
                                "priority", "at", "key", "key_for", "label"});
    options = read_job_options(Fields(members), {});
  }
  check_shareable(handler, options);
  args = fields["args"] ? fields["args"] : JsonView("null");
  args.check_limits("args");
  order = fields.read("order", read_name).value_or("");
  run = fields.read("run", read_run);
  again = fields.read("again", read_reissue);
}

std::string JobMessage::text() const {
  JsonObject object;
  object.add("handler", handler).add("owner", owner).add_given("batch", batch);
  object.add_given("open", batch_is_open).add_given("halted", batch_is_halted).add_given("order", order);
  if (options_text.text() != "{}") object.add("options", options_text);
  if (run) object.add("run", run_json(*run));
  if (again) {
    JsonObject past;
    past.add("id", again->number)
        .add("ticket", again->ticket)
        .add("last_end", again->last_end)
        .add("submitted_at", again->submitted_at);
    object.add("again", add_marks(past, again->marks)
                            .add_given("retry", again->is_retry)
                            .add_given("holds_key", again->holds_key));
  }
  return object.add("args", args).text();
}

EndRecord::EndRecord(const Fields& fields)
    : number(raw(fields.require("id", read_sequence))),
      claim(fields.require("claim", read_sequence)),
      previous(fields.read("previous", read_sequence).value_or(Sequence::none)),
      state(fields.choice<State>("state", state_names).value_or(State::succeeded)),
      marks(read_marks(fields)),
      is_takeover(fields.flag("takeover")) {
  if (state == State::storing || state == State::running) throw Invalid("state: no attempt ends in it");
  if (fields["result"]) fields["result"].check_limits("the result");
}

std::optional<Attempt> EndRecord::read_attempt(const Fields& fields) {
  if (!fields["outcome"]) return std::nullopt;
  Attempt attempt;
  try {
    const std::string bytes = decode_base64(fields["outcome"].string());
    std::string_view packed = bytes;
    attempt = Attempt::unpack(packed);
  } catch (const std::runtime_error&) {
    attempt.detail().error = "the record of this attempt is damaged";
  }
  attempt.result = fields["result"] ? fields["result"].text() : "";
  return attempt;
}

std::string EndRecord::text(Attempt* attempt) const {
  JsonObject record = record_of("end");
  record.add("id", number).add("claim", claim).add_given("previous", raw(previous));
  if (state != State::succeeded) record.add("state", name_of(state));
  add_marks(record, marks).add_given("takeover", is_takeover);
  if (attempt == nullptr) return record.text();
  // The result goes as JSON, so that whoever reads the message has checked it.
  const std::string result = std::exchange(attempt->result, {});
  std::string packed;
  attempt->pack(packed);
  return record.add("outcome", encode_base64(packed)).add_given("result", JsonView(result)).text();
}

JsonObject record_of(std::string_view kind) {
  return JsonObject().add("do", kind);
}

JsonObject record_of(std::string_view kind, const Batch& batch) {
  return record_of(kind).add("owner", batch.owner).add("batch", batch.name);
}

JsonObject& add_pause(JsonObject& record, SharedPool::Pause pause) {
  return record.add("paused", pause.paused).add_given("until", pause.until);
}

SharedPool::Pause read_pause(const Fields& fields) {
  return {fields.flag("paused"), fields.read("until", read_time)};
}

JsonObject run_json(const SharedPool::ScheduleRun& run) {
  return JsonObject()
      .add("schedule", run.name)
      .add("due", run.due)
      .add("fired_at", run.fired_at)
      .add("id", number_of(run.job));
}

SharedPool::ScheduleRun read_run(JsonView value) {
  return {read_name(value["schedule"]), read_time(value["due"]), read_time(value["fired_at"]),
          JobId{raw(read_sequence(value["id"]))}};
}

}  // namespace poold::jetstream
