#pragma once

#include <httplib.h>

#include <thread>

#include "common/fd.hpp"
#include "daemon/runtime/settings.hpp"

namespace poold {

/// An HTTP server on threads of its own. A connection carries one request, which is bounded in size and in
/// time: the library by itself would read a header for as long as one was sent.
class HttpListener final : private httplib::Server {
 public:
  /// `admit` sees each request before its body is read, and returns false if it has answered it.
  using Admit = std::function<bool(const httplib::Request&, httplib::Response&)>;

  /// Throws if it cannot listen there.
  HttpListener(const HttpAddress& address, Admit admit, const Handler& answer);
  HttpListener(const HttpListener&) = delete;
  HttpListener& operator=(const HttpListener&) = delete;
  ~HttpListener() override;

  void stop_accepting();
  /// With the port that the system chose, if 0 was asked for.
  [[nodiscard]] const HttpAddress& address() const { return address_; }

 private:
  bool process_and_close_socket(socket_t socket) override;

  HttpAddress address_;
  /// Its write end is closed to end all exchanges.
  Pipe lifeline_ = make_pipe();
  /// Once it is shut. It is closed only after the thread has left it.
  Fd shut_socket_;
  std::thread thread_;
};

}  // namespace poold
