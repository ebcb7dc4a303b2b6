#include "daemon/http/listener.hpp"

#include <poll.h>

#include <list>

namespace poold {
namespace {

constexpr std::size_t largest_request = 64U << 10U;
constexpr Duration time_for_a_request = std::chrono::seconds{5};
constexpr Duration time_for_a_response = std::chrono::seconds{30};
constexpr int most_connections = 24;

class Exchange final : public httplib::Stream {
 public:
  Exchange(const Fd& socket, const Fd& lifeline) : socket_(socket), lifeline_(lifeline) {}

  [[nodiscard]] bool is_readable() const override { return await(POLLIN, began_ + time_for_a_request); }
  // NOLINTBEGIN(*-override): each version of the library declares some of these
  [[nodiscard]] bool is_writable() const { return await(POLLOUT, mono_now() + time_for_a_response); }
  [[nodiscard]] bool wait_readable() const { return is_readable(); }
  [[nodiscard]] bool wait_writable() const { return is_writable(); }
  [[nodiscard]] std::time_t duration() const { return (mono_now() - began_) / std::chrono::milliseconds{1}; }
  // NOLINTEND(*-override)

  ssize_t read(char* bytes, std::size_t size) override {
    if (allowance_ == 0 || !is_readable()) return -1;
    const ssize_t count = ::recv(socket(), bytes, std::min(size, allowance_), MSG_DONTWAIT);
    if (count > 0) allowance_ -= static_cast<std::size_t>(count);
    return count;
  }

  ssize_t write(const char* bytes, std::size_t size) override {
    return is_writable() ? ::send(socket(), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL) : -1;
  }

  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  [[nodiscard]] socket_t socket() const override { return socket_.get(); }

 private:
  [[nodiscard]] bool await(short event, MonoTime deadline) const {
    std::array<pollfd, 2> watched{{{socket(), event, 0}, {lifeline_.get(), POLLIN, 0}}};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - mono_now()).count();
    return left > 0 && ::poll(watched.data(), watched.size(), static_cast<int>(left)) > 0 &&
           watched[1].revents == 0;
  }

  const Fd& socket_;
  const Fd& lifeline_;
  MonoTime began_ = mono_now();
  std::size_t allowance_ = largest_request;
};

/// A thread for each connection, so that an idle listener has none and a slow client holds up nobody. At the
/// limit, the others wait in the socket's backlog.
class ThreadEach final : public httplib::TaskQueue {
 public:
  /// `void` or `bool`, by the library's version.
  using Accepted = decltype(std::declval<TaskQueue>().enqueue({}));

  Accepted enqueue(std::function<void()> task) override {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return alive_ < most_connections; });
    threads_.remove_if([](const Thread& thread) { return thread.is_done; });
    Thread& thread = threads_.emplace_back();
    ++alive_;
    thread.handle = std::jthread([this, &thread, task = std::move(task)] {
      task();
      const std::scoped_lock ending(mutex_);
      thread.is_done = true;
      --alive_;
      ended_.notify_one();
    });
    return static_cast<Accepted>(true);
  }

  void shutdown() override {
    for (Thread& thread : threads_) thread.handle.join();
  }

 private:
  struct Thread {
    std::jthread handle;
    bool is_done = false;
  };

  std::mutex mutex_;
  std::condition_variable ended_;
  std::list<Thread> threads_;
  int alive_ = 0;
};

}  // namespace

HttpListener::HttpListener(const HttpAddress& address, Admit admit, const Handler& answer)
    : address_(address) {
  new_task_queue = [] { return new ThreadEach; };
  // Not the library's SO_REUSEPORT, with which two daemons would share a port unawares.
  set_socket_options([](socket_t socket) {
    const int on = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  set_tcp_nodelay(true);
  set_payload_max_length(largest_request);
  set_pre_routing_handler(
      [admit = std::move(admit)](const httplib::Request& request, httplib::Response& response) {
        return admit(request, response) ? HandlerResponse::Unhandled : HandlerResponse::Handled;
      });
  Get(".*", answer).Post(".*", answer);

  errno = EADDRNOTAVAIL;  // For a name that does not resolve.
  if (address.port == 0) address_.port = bind_to_any_port(address.host);
  if (address.port == 0 ? address_.port < 0 : !bind_to_port(address.host, address.port))
    throw_errno(cat("http: cannot listen on ", address.text()));
  ::listen(svr_sock_, SOMAXCONN);  // The library's backlog is 5.
  thread_ = std::thread([this] {
    ::pthread_setname_np(::pthread_self(), "poold-http");
    listen_after_bind();
  });
}

HttpListener::~HttpListener() {
  lifeline_.write = Fd();
  stop_accepting();
  thread_.join();
}

/// Not the library's `stop`, which does nothing if the thread has yet to begin.
void HttpListener::stop_accepting() {
  if (shut_socket_) return;
  shut_socket_ = Fd(svr_sock_.exchange(INVALID_SOCKET));
  ::shutdown(shut_socket_.get(), SHUT_RDWR);
}

bool HttpListener::process_and_close_socket(socket_t socket) {
  const Fd owned(socket);
  Exchange exchange(owned, lifeline_.read);
  bool closed = false;
  const auto simplify = [](httplib::Request& request) {
    request.headers.erase("Accept-Encoding");  // The library's Brotli takes far longer than it saves.
    request.ranges.clear();
  };
  // Later versions of the library also take the two addresses.
  return [&](auto& self) {
    if constexpr (requires { self.process_request(exchange, true, closed, simplify); }) {
      return self.process_request(exchange, true, closed, simplify);
    } else {
      return self.process_request(exchange, "", 0, "", 0, true, closed, simplify);
    }
  }(*this);
}

}  // namespace poold
