#pragma once

#include <optional>
#include <string>

#include "proto/message_parser.hpp"

// The lines between the daemon and a warm worker.
namespace poold {

void append_job_line(std::string& out, std::int64_t id, std::uint32_t attempt, std::string_view handler,
                     std::string_view args);
void append_cancel_line(std::string& out, std::int64_t id);

struct WorkerMessage {
  enum class Kind : std::uint8_t { unknown, ready, progress, result, error };

  /// Throws Error or Invalid for a line that breaks the protocol.
  WorkerMessage(MessageParser& parser, std::string_view line);

  Kind kind = Kind::unknown;
  std::int64_t id = 0;
  JsonView result;
  /// Of an error, or of progress.
  std::string text;
  std::optional<double> progress;
  bool retry = true;
};

}  // namespace poold
