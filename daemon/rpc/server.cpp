#include "daemon/rpc/server.hpp"

#include "common/unix_socket.hpp"
#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_memory = 256U << 20U;

Peer identify(const Fd& socket) {
  socklen_t size = 0;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  if (!groups.empty() && ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0)
    groups.clear();
  const ucred credentials = peer_of(socket);
  groups.push_back(credentials.gid);
  return {credentials.uid, std::move(groups)};
}

}  // namespace

Server::Server(Engine& engine, Fd listener, Host host)
    : engine_(engine),
      host_(std::move(host)),
      accept_later_(engine.loop, [this] { accept(); }),
      finish_timer_(engine.loop, [this] { check_finished(); }) {
  set_nonblocking(listener);
  listener_.emplace(engine.loop, std::move(listener));
  accept_later_.after(0s);
}

void Server::accept() {
  if (!listener_) return;
  if (!engine_.descriptors.has_room_for_client()) {  // The others wait in the socket's backlog.
    if (!std::exchange(has_warned_, true))
      log::warn("clients must wait, since ulimit -n allows no more connections");
    engine_.descriptors.freed.await([this] { accept_later_.after(0s); });
    return;
  }
  Fd socket(::accept4(listener_->fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && errno != EAGAIN && errno != EINTR &&
      errno != ECONNABORTED) {  // Such as the whole system's limit.
    accept_later_.after(50ms);
    return;
  }
  listener_->await(Watch::Event::readable, [this] { accept(); });
  if (!socket) return;
  try {
    const Peer peer = identify(socket);
    adopt(std::move(socket), peer);
  } catch (const std::system_error& failure) {
    log::warn("dropped a connection: ", failure.what());
  }
}

void Server::adopt(Fd socket, const Peer& peer) {
  const auto connection = std::make_shared<Connection>(*this, std::move(socket), peer);
  connections_.emplace(connection.get(), connection);
  ++engine_.descriptors.clients;
  connection->start();
}

void Server::remove(Connection& connection) {
  if (!connections_.contains(&connection)) return;
  --engine_.descriptors.clients;
  memory_ -= connection.memory();
  connections_.erase(&connection);
  // In a later turn, when its watchers are gone.
  engine_.loop.post([&engine = engine_] {
    engine.watchers.readers.wake();
    engine.descriptors.freed.wake();
    engine.dispatcher.wake();
  });
}

void Server::count_memory(std::size_t before, std::size_t now) {
  memory_ += now - before;
  while (memory_ > most_memory) {
    const auto largest = std::ranges::max_element(connections_, {}, [](const auto& entry) {
                           return entry.second->memory();
                         })->second;
    log::warn("dropped a connection that held ", format_size(static_cast<Bytes>(largest->memory())));
    largest->evict({ErrorKind::too_large,
                    "unfinished lines and unread replies of all clients together passed 256 MiB, and this "
                    "one held the most"});
  }
}

void Server::finish(Callback finished) {
  finished_ = std::move(finished);
  finish_by_ = mono_now() + 1s;
  finish_timer_.after(1ms);
}

void Server::check_finished() {
  const auto has_unsent = [](const auto& entry) {
    entry.second->send();
    return entry.second->has_unsent();
  };
  const bool is_busy = std::ranges::count_if(connections_, has_unsent) > 0 ||
                       (std::exchange(was_active_, false) && !connections_.empty());
  if (is_busy && mono_now() < finish_by_) {
    finish_timer_.after(20ms);
    return;
  }
  connections_.clear();
  finished_();
}

}  // namespace poold
