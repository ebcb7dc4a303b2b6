#include "client/poolctl/line_reader.hpp"

#include "common/fd.hpp"
#include "common/text.hpp"
#include "proto/limits.hpp"

namespace poold::ctl {

void LineReader::fill() {
  const ssize_t count = buffer_.fill(fd_);
  if (count < 0 && errno != EAGAIN) throw Invalid("cannot read the input: " + errno_text());
  ended_ = count == 0;
}

std::optional<LineReader::Line> LineReader::next() {
  for (;;) {
    std::optional<std::string_view> text = buffer_.next();
    if (!text && buffer_.pending() > limits::line)
      throw Invalid(cat("line ", number_ + 1, " is over the limit of 16 MiB"));
    if (!text && ended_ && buffer_.pending() > 0) text = buffer_.take_rest();
    if (!text) return std::nullopt;
    ++number_;
    if (separator_ == '\n') {
      text = without_bom(*text);  // On any line, since files are joined with cat.
      while (text->ends_with('\r')) text->remove_suffix(1);
      if (number_ == 1 && (text->starts_with("\xff\xfe") || text->starts_with("\xfe\xff")))
        throw Invalid("the input is UTF-16; save it as UTF-8");
      if (text->find('\r') != std::string_view::npos) {
        throw Invalid(
            cat("line ", number_, " holds a carriage return; end lines with LF or CRLF, or give map -0"));
      }
      if (text->find('\0') != std::string_view::npos)
        throw Invalid(cat("line ", number_, " holds a NUL; map reads find's -print0 with -0"));
    }
    if (!(separator_ == '\n' ? trim(*text) : *text).empty()) return Line{*text, number_};
  }
}

std::optional<LineReader::Line> LineReader::read_next() {
  for (;; fill()) {
    if (std::optional<Line> line = next(); line || ended_) return line;
  }
}

}  // namespace poold::ctl
