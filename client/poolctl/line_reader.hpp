#pragma once

#include <string>

#include "common/line_buffer.hpp"

namespace poold::ctl {

/// Input as people save it: a byte-order mark, CRLF, empty lines and a missing last newline make no
/// difference. With NUL as the separator, every byte is kept.
class LineReader {
 public:
  struct Line {
    std::string_view text;
    std::size_t number = 0;
  };

  LineReader(int fd, char separator) : fd_(fd), separator_(separator), buffer_(separator) {}

  /// Reads once. Throws Invalid.
  void fill();
  /// The next line of what has been read, valid until the next `fill`. Throws Invalid, naming the line.
  std::optional<Line> next();
  /// Reads as much as that takes.
  std::optional<Line> read_next();
  [[nodiscard]] bool is_done() const { return ended_ && buffer_.pending() == 0; }

 private:
  int fd_;
  char separator_;
  LineBuffer buffer_;
  std::size_t number_ = 0;
  bool ended_ = false;
};

}  // namespace poold::ctl
