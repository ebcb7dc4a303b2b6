#include "proto/worker_message.hpp"

namespace poold {
namespace {

std::string as_text(JsonView value) {
  return value.is_string() ? value.string() : std::string(value.text());
}

}  // namespace

void append_job_line(std::string& out, std::int64_t id, std::uint32_t attempt, std::string_view handler,
                     std::string_view args) {
  append_all(out, R"({"id":)", id, R"(,"attempt":)", attempt, R"(,"handler":")", handler, R"(","args":)",
             args, "}\n");
}

void append_cancel_line(std::string& out, std::int64_t id) {
  append_all(out, R"({"id":)", id, ",\"cancel\":true}\n");
}

WorkerMessage::WorkerMessage(MessageParser& parser, std::string_view line) {
  const Message& message = parser.parse(line);
  if (!message.whole.is_object()) throw Invalid("it is not an object");
  const Fields fields(message.members);
  result = fields["result"];
  if (const JsonView error = fields["error"]) {
    kind = Kind::error;
    text = as_text(error);
    retry = fields["retry"].text() != "false";
  } else if (!result.text().empty()) {
    kind = Kind::result;
  } else if (fields["progress"] || fields["message"]) {
    kind = Kind::progress;
    if (fields["progress"].is_number()) progress = fields["progress"].number();
    if (fields["message"]) text = as_text(fields["message"]);
  } else if (fields["ready"].is_true()) {
    kind = Kind::ready;
  } else if (fields["id"] && message.members.size() == 1) {
    throw Invalid("it has neither result nor error");
  }
  if (kind >= Kind::result || (kind == Kind::progress && fields["id"])) {
    id = fields.require("id", [](JsonView value) { return value.integer(); });
  }
}

}  // namespace poold
