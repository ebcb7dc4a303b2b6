#include "daemon/shared/requests.hpp"

namespace poold::jetstream {

Requests::Requests(Loop& loop, Link& link) : loop_(loop), link_(link), timer_(loop, [this] { expire(); }) {
  link_.listen(Link::Channel::replies, inbox_ + '*', [this](const Delivery& delivery) { take(delivery); });
}

void Requests::ask(std::string_view subject, std::string_view body, Answer answer,
                   std::string_view message_id) {
  if (!link_.is_up())
    return loop_.post([answer = std::move(answer), why = link_.problem()] {
      answer({.kind = Reply::Kind::unserved, .why = why});
    });
  pending_.emplace_hint(pending_.end(), ++last_number_, Pending{mono_now() + timeout, std::move(answer)});
  if (!timer_.is_set()) timer_.after(timeout);
  link_.publish(subject, body, cat(inbox_, last_number_), message_id);
}

void Requests::take(const Delivery& delivery) {
  const auto pending =
      pending_.extract(parse_integer(delivery.subject.substr(delivery.subject.rfind('.') + 1)).value_or(0));
  if (!pending) return;
  Reply reply{.kind = Reply::Kind::success};
  try {
    if (delivery.status == 0) reply.body = parser_.parse(delivery.body()).whole;
    if (delivery.status != 0)
      reply = {.kind = Reply::Kind::unserved,
               .why = "JetStream does not answer; it is off, or has no leader"};
    if (const JsonView error = reply.body["error"]) {
      reply = {Reply::Kind::refusal,
               {},
               error["err_code"] ? error["err_code"].integer() : 0,
               error["code"].integer() >= 500,
               printable(error["description"].string())};
    }
  } catch (const std::runtime_error& problem) {
    reply = {.why = cat("its answer cannot be read: ", problem.what())};
  }
  pending.mapped().answer(reply);
}

void Requests::expire() {
  const MonoTime now = mono_now();
  while (!pending_.empty() && pending_.begin()->second.deadline <= now)
    pending_.extract(pending_.begin()).mapped().answer({.why = "JetStream does not answer"});
  if (!pending_.empty()) timer_.at(pending_.begin()->second.deadline);
}

}  // namespace poold::jetstream
