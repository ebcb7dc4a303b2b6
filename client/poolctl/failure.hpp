#pragma once

#include <stdexcept>
#include <string>

#include "proto/json_view.hpp"

namespace poold::ctl {

enum class Exit : std::uint8_t {
  success = 0,
  job_failed = 1,
  usage = 2,
  no_daemon = 3,
  refused = 4,
  no_such_job = 5,
  timed_out = 124,
  /// Of `submit --wait`, whose lower statuses are the job's.
  own_failure = 125,
  interrupted = 130,
  reader_gone = 141,
};

/// Ends poolctl with that status, and with the message if there is one. An Invalid is a failure of usage.
class Failure : public std::runtime_error {
 public:
  Failure(Exit status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] Exit status() const { return status_; }

 private:
  Exit status_;
};

/// An error from the daemon.
class Refusal : public Failure {
 public:
  explicit Refusal(JsonView error)
      : Failure(status_for(error["data"]["kind"].text()), error["message"].string()) {
    if (const JsonView index = error["data"]["index"]) item = static_cast<std::size_t>(index.integer());
    is_queue_full = error["data"]["kind"].text() == R"("queue_full")";
  }

  /// The message less the "item N: " that begins it when `item` is set.
  [[nodiscard]] std::string_view cause() const {
    const std::string_view message = what();
    return item ? message.substr(message.find(':') + 2) : message;
  }

  std::optional<std::size_t> item;
  bool is_queue_full = false;

 private:
  static Exit status_for(std::string_view kind) {
    if (kind == R"("unknown_job")") return Exit::no_such_job;
    return kind == R"("timeout")" ? Exit::timed_out : Exit::refused;
  }
};

}  // namespace poold::ctl
