#pragma once

#include <functional>

#include "client/poolctl/endpoint.hpp"
#include "common/line_buffer.hpp"
#include "common/send_buffer.hpp"
#include "common/time.hpp"
#include "proto/json_writer.hpp"

namespace poold::ctl {

/// From then on, Ctrl-C makes a Link that waits throw Failure `interrupted`. A second one kills poolctl.
void catch_interrupt();

/// A connection to the daemon. What it returns is valid until it is next used.
class Link {
 public:
  enum class RequestId : std::int64_t {};

  struct Event {
    enum class Kind : std::uint8_t { reply, notification, input, silence };
    Kind kind = Kind::silence;
    RequestId id{};
    /// Of a notification, with its quotes.
    std::string_view method;
    /// The result, the error or the params.
    JsonView body;
    bool is_error = false;

    /// Throws Refusal for an error.
    [[nodiscard]] JsonView result() const;
  };

  Link(Endpoint endpoint, Start start);

  RequestId send(std::string_view method, const JsonObject& params);
  /// Waits for a message, for `input_fd` to be readable, or for the timeout. Throws Failure if the daemon has
  /// gone.
  Event next(int input_fd = -1, std::optional<Duration> timeout = {});
  /// Whether `next` has one without waiting.
  [[nodiscard]] bool has_message() const { return incoming_.has_line(); }
  /// Sends a request and waits for its result.
  JsonView call(std::string_view method, const JsonObject& params = {},
                const std::function<void(const Event&)>& on_notification = {});

  [[nodiscard]] bool started_the_daemon() const { return started_; }
  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  /// Whether the daemon is this user's or root's, and so may be given the environment.
  [[nodiscard]] bool is_trusted() const;

 private:
  Endpoint endpoint_;
  bool started_ = false;
  Fd socket_;
  LineBuffer incoming_;
  SendBuffer outgoing_;
  std::int64_t last_id_ = 0;
};

}  // namespace poold::ctl
