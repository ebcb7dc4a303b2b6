#pragma once

#include <string>

namespace poold {

/// Bytes on their way to a non-blocking descriptor. SIGPIPE must be ignored.
class SendBuffer {
 public:
  /// Append here.
  std::string& text() { return text_; }
  [[nodiscard]] std::size_t pending() const { return text_.size() - sent_; }

  /// Writes what the descriptor will take. False if nobody reads it any more.
  [[nodiscard]] bool send(int fd);
  void discard();

 private:
  std::string text_;
  std::size_t sent_ = 0;
};

}  // namespace poold
