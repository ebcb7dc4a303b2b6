#include "client/poolctl/link.hpp"

#include <poll.h>

#include <csignal>

#include "client/poolctl/failure.hpp"
#include "common/unix_socket.hpp"
#include "proto/limits.hpp"

namespace poold::ctl {
namespace {

volatile std::sig_atomic_t interrupted = 0;

void note_interrupt(int /*number*/) {
  interrupted = 1;
}

/// poll(2), with no gap between looking for Ctrl-C and waiting.
int await(std::span<pollfd> descriptors, std::optional<Duration> timeout) {
  sigset_t only_interrupt;
  sigset_t before;
  sigemptyset(&only_interrupt);
  sigaddset(&only_interrupt, SIGINT);
  ::sigprocmask(SIG_BLOCK, &only_interrupt, &before);
  const std::int64_t micros = timeout.value_or(Duration::zero()).count();
  const timespec limit{micros / 1'000'000, micros % 1'000'000 * 1000};
  const int ready =
      interrupted != 0 ? -1
                       : ::ppoll(descriptors.data(), descriptors.size(), timeout ? &limit : nullptr, &before);
  ::sigprocmask(SIG_SETMASK, &before, nullptr);
  if (interrupted == 0) return ready;
  interrupted = 0;
  throw Failure(Exit::interrupted, "");
}

Link::Event event_of(std::string_view line) {
  Link::Event event{.kind = Link::Event::Kind::reply};
  for (const JsonView::Member& member : JsonView(trim(line)).members()) {
    if (member.is("id") && member.value) event.id = Link::RequestId{member.value.integer()};
    if (member.is("result") || member.is("params") || member.is("error")) event.body = member.value;
    event.is_error |= member.is("error");
    if (!member.is("method")) continue;
    event.kind = Link::Event::Kind::notification;
    event.method = member.value.text();
  }
  return event;
}

}  // namespace

void catch_interrupt() {
  struct sigaction action{};
  ::sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;  // As for a script's background command.
  action.sa_handler = note_interrupt;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  ::sigaction(SIGINT, &action, nullptr);
}

JsonView Link::Event::result() const {
  if (is_error) throw Refusal(body);
  return body;
}

Link::Link(Endpoint endpoint, Start start)
    : endpoint_(std::move(endpoint)), socket_(reach_daemon(endpoint_, start, started_)) {
  set_nonblocking(socket_);
}

Link::RequestId Link::send(std::string_view method, const JsonObject& params) {
  if (params.text().size() > limits::line - 100)
    throw Failure(Exit::refused, "the request is over the limit of 16 MiB; send less at once");
  append_all(outgoing_.text(), R"({"jsonrpc":"2.0","id":)", ++last_id_, R"(,"method":")", method,
             R"(","params":)", params.text(), "}\n");
  if (!outgoing_.send(socket_.get())) outgoing_.discard();  // Reading will tell why.
  return RequestId{last_id_};
}

Link::Event Link::next(int input_fd, std::optional<Duration> timeout) {
  for (;;) {
    if (const std::optional<std::string_view> line = incoming_.next()) return event_of(*line);
    std::array<pollfd, 2> descriptors{
        {{socket_.get(), static_cast<short>(outgoing_.pending() > 0 ? POLLIN | POLLOUT : POLLIN), 0},
         {input_fd, POLLIN, 0}}};
    if (await(descriptors, timeout) == 0) return {};
    if (descriptors[1].revents != 0) return {.kind = Event::Kind::input};
    if (!outgoing_.send(socket_.get())) outgoing_.discard();
    if (const ssize_t count = incoming_.fill(socket_.get()); count == 0 || (count < 0 && errno != EAGAIN)) {
      throw Failure(Exit::no_daemon,
                    "the daemon went away; the jobs that it accepted go on after 'poolctl start'");
    }
  }
}

JsonView Link::call(std::string_view method, const JsonObject& params,
                    const std::function<void(const Event&)>& on_notification) {
  for (const RequestId id = send(method, params);;) {
    const Event event = next();
    if (event.kind == Event::Kind::reply && (event.id == id || event.id == RequestId{}))
      return event.result();
    if (event.kind == Event::Kind::notification && on_notification) on_notification(event);
  }
}

bool Link::is_trusted() const {
  const uid_t daemon = peer_of(socket_).uid;
  return daemon == 0 || daemon == ::geteuid();
}

}  // namespace poold::ctl
