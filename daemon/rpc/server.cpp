#include "daemon/rpc/server.hpp"

#include <sys/resource.h>

#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_memory = 256U << 20U;

/// A quarter of the descriptors stay for the store and for jobs.
std::size_t connection_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  constexpr rlim_t own_use = 24;
  return (std::clamp<rlim_t>(limit.rlim_cur, own_use + 4, 131'072) - own_use) / 4 * 3;
}

}  // namespace

Server::Server(Engine& engine, Fd listener, Host host)
    : engine_(engine),
      host_(std::move(host)),
      most_connections_(connection_limit()),
      accept_later_(engine.loop, [this] { accept(); }),
      finish_timer_(engine.loop, [this] { check_finished(); }) {
  set_nonblocking(listener);
  listener_.emplace(engine.loop, std::move(listener));
  accept_later_.after(0s);
}

/// At the limit it stops, and the others wait in the socket's backlog until `remove` goes on.
void Server::accept() {
  if (!listener_ || connections_.size() >= most_connections_) return;
  Fd socket(::accept4(listener_->fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && errno != EAGAIN && errno != EINTR &&
      errno != ECONNABORTED) {  // Jobs hold all the descriptors.
    accept_later_.after(50ms);
    return;
  }
  listener_->await(Watch::Event::readable, [this] { accept(); });
  if (!socket) return;
  try {
    const auto connection = std::make_shared<Connection>(*this, std::move(socket));
    connections_.emplace(connection.get(), connection);
    connection->start();
  } catch (const std::system_error& failure) {
    log::warn("dropped a connection: ", failure.what());
  }
  if (connections_.size() == most_connections_)
    log::warn("at the limit of ", most_connections_,
              " connections, which follows from ulimit -n; more must wait");
}

void Server::remove(Connection& connection) {
  if (connections_.size() == most_connections_) accept_later_.after(0s);
  if (!connections_.contains(&connection)) return;
  memory_ -= connection.memory();
  connections_.erase(&connection);
  // In a later turn, when its watchers are gone.
  engine_.loop.post([&engine = engine_] {
    engine.watchers.relieve();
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
  if (std::ranges::count_if(connections_, has_unsent) > 0 && mono_now() < finish_by_) {
    finish_timer_.after(10ms);
    return;
  }
  connections_.clear();
  finished_();
}

}  // namespace poold
