#include "daemon/rpc/connection.hpp"

#include "daemon/rpc/methods.hpp"
#include "daemon/rpc/server.hpp"
#include "daemon/runtime/engine.hpp"
#include "proto/limits.hpp"

namespace poold {
namespace {

/// Beyond so many unanswered requests, a connection is read no further until some are answered.
constexpr std::size_t most_open_calls = 100'000;

/// The id of a request that is too large to parse, if it is a number near either end, where clients put it.
JsonView leading_id(std::string_view line) {
  constexpr std::size_t near = 256;
  std::string_view head = line.substr(0, near);
  head = head.substr(0, head.find('{', 1));
  std::string_view tail = line.substr(line.size() - std::min(line.size(), near));
  tail = tail.substr(tail.rfind('}', tail.rfind('}') - 1) + 1);
  for (const std::string_view part : {head, trim(line).ends_with('}') ? tail : std::string_view()}) {
    const std::size_t name = part.find(R"("id":)");
    if (name == std::string_view::npos) continue;
    const std::string_view rest = part.substr(name + 5);
    const std::string_view id = trim(rest.substr(0, rest.find_first_of(",}")));
    if (const auto number = parse_integer(id); number && cat(*number) == id) return JsonView(id);
  }
  return {};
}

Error not_a_request(std::string_view why) {
  return {ErrorKind::invalid_request,
          cat(why, R"(; a request is {"jsonrpc": "2.0", "id": 1, "method": "status", "params": {}})")};
}

}  // namespace

Connection::Connection(Server& server, Fd socket, Peer peer)
    : server_(server),
      engine_(server.engine()),
      peer_(std::move(peer)),
      socket_(engine_.loop, std::move(socket)),
      submitter_(engine_, *this),
      turn_soon_(engine_.loop, [this] { turn(); }) {}

Connection::~Connection() {
  for (const auto& [key, call] : calls_) call->drop_watcher();
  for (const auto& call : retired_) call->drop_watcher();
}

void Connection::start() {
  retry_ = [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    self->stalled_ = false;
    self->turn_soon_.request();
  };
  turn();
}

const Caller& Connection::caller() {
  if (caller_settings_ == engine_.settings) return caller_;
  caller_settings_ = engine_.settings;
  const std::optional<gid_t> admins = caller_settings_->admin_group;
  caller_ = {Uid{peer_.uid}, Role::user};
  if (admins && std::ranges::find(peer_.groups, *admins) != peer_.groups.end()) caller_.role = Role::admin;
  if (peer_.uid == 0 || peer_.uid == ::geteuid()) caller_.role = Role::owner;
  return caller_;
}

void Connection::turn() {
  const auto self = shared_from_this();
  for (const auto& call : std::exchange(retired_, {})) call->drop_watcher();
  process();
  engine_.disk.flush();
  engine_.memory.flush();
  send();

  if (hung_up_) {
    // What it sent still takes effect, as a notification must, but nothing waits on its behalf.
    std::erase_if(calls_, [&](const auto& entry) {
      entry.second->drop_watcher();
      return entry.first != holder_;
    });
    feeds_.clear();
    subscription_.reset();
    engine_.watchers.readers.wake();
    engine_.dispatcher.wake();
  }
  const bool all_handled =
      input_ended_ && !stalled_line_ && holder_ == nullptr && bundled_.empty() && incoming_.pending() == 0;
  const bool all_answered = calls_.empty() && !submitter_.has_unanswered() && !has_unsent() && !subscription_;
  if ((all_handled && (hung_up_ || all_answered)) || (hung_up_ && stalled_ && submitter_.waits_for_room())) {
    server_.remove(*this);
    return;
  }
  if (!hung_up_ && (input_ended_ || may_read_)) socket_.await(Watch::Event::hung_up, [this] { hang_up(); });
  count_memory();
  server_.note_activity();
}

void Connection::process() {
  bool has_read = false;
  while (!stalled_ && holder_ == nullptr && !is_congested() && calls_.size() < most_open_calls) {
    if (const std::optional<std::string_view> line = next_line()) {
      stalled_ = true;  // Set first, since what it waits for may come about before `handle` returns.
      const bool handled = handle(*line);
      stalled_line_ = handled ? std::nullopt : line;
      stalled_ &= !handled;
    } else if (!input_ended_ && may_read_ &&
               !std::exchange(has_read, true)) {  // One read a turn is fair to the others.
      may_read_ = read();
    } else {
      if (input_ended_) return;
      if (!may_read_) incoming_.shrink();
      may_read_ = false;
      socket_.await(Watch::Event::readable, [this] {
        may_read_ = true;
        turn();
      });
      return;
    }
  }
  may_read_ = true;
}

std::optional<std::string_view> Connection::next_line() {
  if (stalled_line_) return stalled_line_;
  if (!bundled_.empty()) {
    bundled_line_ = std::move(bundled_.front());
    bundled_.pop_front();
    return std::string_view(bundled_line_).substr(0, bundled_line_.size() - LineBuffer::padding);
  }
  if (bundle_) {
    bundle_.reset();
    bundled_line_ = std::string();
  }
  while (const std::optional<std::string_view> line = incoming_.next()) {
    if (!std::exchange(skipping_line_, false)) return line;
  }
  const bool too_long = incoming_.pending() > limits::line;
  if (incoming_.pending() == 0 || !(skipping_line_ || too_long || input_ended_)) return std::nullopt;
  const std::string_view rest = incoming_.take_rest();
  return std::exchange(skipping_line_, !input_ended_) ? std::nullopt : std::optional(rest);
}

/// True if more is likely to be there.
bool Connection::read() {
  const ssize_t count = incoming_.fill(socket_.fd());
  input_ended_ = count == 0 || (count < 0 && errno != EAGAIN);
  return count > 0 && incoming_.was_filled();
}

bool Connection::handle(std::string_view line) {
  if (line.size() <= limits::line && trim(line).empty()) return true;
  ReplyTo to{"null", bundle_};
  try {
    if (line.size() > limits::line)
      throw Error(ErrorKind::too_large, "a line may have 16 MiB at most; send less at once");
    const Message& message = server_.parser().parse(line);
    if (!message.whole.is_array() || bundle_) return dispatch(message, to);
    unbundle(message);
  } catch (const std::runtime_error& failure) {
    const Error error = Error::from(failure);
    // A client that pipelines could not tell which request this is about.
    if (const JsonView id =
            error.kind() == ErrorKind::too_large && to.id == "null" ? leading_id(line) : JsonView())
      to.id = id.text();
    reply(to, "error", error.json());
  }
  return true;
}

void Connection::unbundle(const Message& message) {
  if (message.items.empty()) throw not_a_request("the batch is empty");
  if (message.items.size() > limits::jobs_per_call)
    throw Error(ErrorKind::too_large, cat("a batch may have ", limits::jobs_per_call, " requests at most"));
  bundle_ = std::make_shared<Bundle>(Bundle{{}, message.items.size()});
  for (const JsonView item : message.items)
    bundled_.emplace_back(item.text()).append(LineBuffer::padding, ' ');
}

bool Connection::dispatch(const Message& message, ReplyTo& to) {
  if (!message.whole.is_object()) throw not_a_request("this is not an object");
  const Fields request(message.members);
  const JsonView id = request["id"];
  const JsonView method = request["method"];
  const JsonView params = request["params"];
  if (id && !id.is_string() && !id.is_number())
    throw not_a_request("the id must be a string, a number or null");
  if (id.text().size() > limits::name) throw not_a_request("the id is too long");
  if (id) to.id = id.text();
  if (const JsonView version = request["jsonrpc"]; version.text() != R"("2.0")")
    throw not_a_request(R"(jsonrpc must be "2.0")");
  if (!method.is_string()) throw not_a_request("the method must be a string");
  if (params && !params.is_object() && !params.is_array()) throw not_a_request("params must be an object");
  if (id.text().empty()) to.id.clear();
  if (params.is_array() && !params.items().empty())
    throw Invalid("params go by name, in an object, not by position");

  if (method.text() == R"("submit")") return submitter_.submit(message, to);
  const std::string name = method.string();
  if (name == "submit") return submitter_.submit(message, to);
  if (name == "submit_many") return submitter_.submit_many(message, to);
  const Method& target = find_method(name);
  if (!submitter_.is_settled()) return false;  // It must see the jobs that were submitted before it.

  const std::shared_ptr<Call> call = open_call(std::move(to));
  try {
    const Fields fields(message.params);
    fields.allow_only(target.params);
    run_method(target, *call, fields, server_.host());
  } catch (const std::runtime_error& failure) {
    call->fail(Error::from(failure));
  }
  return true;
}

std::shared_ptr<Call> Connection::open_call(ReplyTo to) {
  auto call = std::make_shared<Call>(engine_, caller(), shared_from_this(), std::move(to));
  calls_.emplace(call.get(), call);
  holder_ = call.get();
  return call;
}

void Connection::release(const Call& call) {
  if (holder_ == &call) holder_ = nullptr;
  turn_soon_.request();
}

void Connection::retire(const Call& call) {
  // Kept until the next turn, since its own watcher may be what answered it.
  if (auto node = calls_.extract(&call)) retired_.push_back(std::move(node.mapped()));
  release(call);
}

void Connection::reply(const ReplyTo& to, std::string_view member, std::string_view json) {
  turn_soon_.request();
  if (hung_up_) return;
  std::string& out = to.bundle ? to.bundle->text : outgoing_.text();
  const std::size_t size_before = out.size();
  if (!to.id.empty()) {
    if (to.bundle) out += out.empty() ? '[' : ',';
    std::string substitute;
    if (to.bundle && out.size() > 4 * limits::line) {
      member = "error";
      json = substitute =
          Error(ErrorKind::too_large, "the replies to this batch passed 64 MiB; send fewer requests in one")
              .json();
    }
    append_all(out, R"({"jsonrpc":"2.0","id":)", to.id, ",\"", member, "\":", json, to.bundle ? "}" : "}\n");
  }
  if (!to.bundle) return;
  bundled_replies_size_ += out.size() - size_before;
  if (--to.bundle->awaited > 0 || out.empty()) return;
  bundled_replies_size_ -= out.size();
  append_all(outgoing_.text(), out, "]\n");
  std::string().swap(out);
}

void Connection::notify(std::string_view method, const JsonObject& params) {
  if (hung_up_) return;
  append_all(outgoing_.text(), R"({"jsonrpc":"2.0","method":")", method, R"(","params":)", params.text(),
             "}\n");
  turn_soon_.request();
}

void Connection::write_lines(std::string_view lines) {
  if (hung_up_) return;
  outgoing_.text() += lines;
  turn_soon_.request();
}

void Connection::send() {
  const bool was_congested = is_congested();
  if (!outgoing_.send(socket_.fd())) hang_up();
  if (has_unsent()) socket_.await(Watch::Event::writable, [this] { turn(); });
  if (!was_congested || is_congested()) return;
  engine_.watchers.readers.wake();
  turn_soon_.request();
}

void Connection::hang_up() {
  hung_up_ = true;
  outgoing_.discard();
  turn_soon_.request();
}

void Connection::evict(const Error& error) {
  if (!has_unsent()) reply({"null", nullptr}, "error", error.json());
  send();
  server_.remove(*this);
}

void Connection::count_memory() {
  const std::size_t before =
      std::exchange(counted_memory_, incoming_.capacity() + outgoing_.pending() + bundled_replies_size_);
  server_.count_memory(before, counted_memory_);
}

}  // namespace poold
