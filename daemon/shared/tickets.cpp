#include "daemon/shared/tickets.hpp"

#include "proto/json_writer.hpp"

namespace poold::jetstream {
namespace {

/// Short, since a request that a lost leader held is never answered.
constexpr Duration request_life = std::chrono::milliseconds{1500};
constexpr std::int64_t most_asked = 1024;
constexpr int request_expired = 408;

}  // namespace

Tickets::Tickets(Link& link, const Names& names, std::function<void(const Delivery&)> take)
    : link_(link),
      subject_(cat("$JS.API.CONSUMER.MSG.NEXT.", names.stream, '.', names.consumer)),
      take_(std::move(take)) {}

void Tickets::want(std::int64_t count) {
  const MonoTime now = mono_now();
  while (!requests_.empty() && requests_.begin()->second.expiry < now) withdraw(requests_.begin());
  const std::int64_t more = std::min(count, most_asked) - asked_;
  if (more <= 0) return;
  if (inbox_.empty()) {
    inbox_ = Link::new_inbox() + '.';
    link_.listen(Link::Channel::tickets, inbox_ + '*',
                 [this](const Delivery& delivery) { receive(delivery); });
  }
  asked_ += more;
  requests_[++last_number_] = {more, now + request_life + std::chrono::milliseconds{500}};
  link_.publish(
      subject_,
      JsonObject().add("batch", more).add("expires", std::chrono::nanoseconds(request_life).count()).text(),
      cat(inbox_, last_number_));
}

/// The server drops a request whose answers nobody listens for.
void Tickets::stop(Callback stopped) {
  inbox_.clear();
  forget_requests();
  link_.stop_listening(Link::Channel::tickets, std::move(stopped));
}

void Tickets::forget_requests() {
  requests_.clear();
  asked_ = 0;
}

void Tickets::hand_back(const Ticket& ticket, Duration delay) {
  const std::int64_t nanoseconds =
      std::chrono::nanoseconds(std::min<Duration>(delay, std::chrono::hours{24})).count();
  link_.publish(ticket.answer_to, nanoseconds > 0 ? cat(R"(-NAK {"delay":)", nanoseconds, '}') : "-NAK");
}

void Tickets::receive(const Delivery& delivery) {
  if (delivery.sequence == Sequence::none) {
    // One that is refused is left to expire, so that it is not repeated at once.
    const auto request =
        requests_.find(parse_integer(delivery.subject.substr(delivery.subject.rfind('.') + 1)).value_or(0));
    if (request != requests_.end() && delivery.status == request_expired) withdraw(request);
  } else if (!requests_.empty()) {
    --asked_;
    if (--requests_.begin()->second.count == 0) requests_.erase(requests_.begin());
  }
  take_(delivery);
}

void Tickets::withdraw(std::map<std::int64_t, Request>::iterator request) {
  asked_ -= request->second.count;
  requests_.erase(request);
}

}  // namespace poold::jetstream
