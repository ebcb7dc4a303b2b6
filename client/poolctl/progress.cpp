#include "client/poolctl/progress.hpp"

#include <algorithm>
#include <cmath>

#include "client/poolctl/terminal.hpp"
#include "common/fd.hpp"
#include "common/units.hpp"

namespace poold::ctl {

Counts Counts::from(JsonView counts) {
  return {counts["succeeded"].integer(), counts["failed"].integer(), counts["cancelled"].integer()};
}

std::string Counts::text() const {
  return cat(succeeded, " succeeded", failed > 0 ? cat(", ", failed, " failed") : "",
             cancelled > 0 ? cat(", ", cancelled, " cancelled") : "");
}

void Progress::show(const Counts& counts, std::int64_t total, bool more_to_come) {
  const MonoTime now = mono_now();
  if (!ended_at_first_) ended_at_first_ = counts.ended();
  if (now < next_draw_) return;
  next_draw_ = now + std::chrono::milliseconds{90};
  const std::optional<std::size_t> width = terminal_width(STDERR_FILENO);
  if (!width || total == 0) return;

  const double rate = static_cast<double>(counts.ended() - *ended_at_first_) /
                      std::chrono::duration<double>(now - began_).count();
  std::string figures = cat(' ', counts.ended(), '/', total, more_to_come ? "+" : "");
  if (counts.failed > 0) append_all(figures, ", ", counts.failed, " failed");
  if (rate > 0)
    figures += rate >= 2 ? cat(", ", std::llround(rate), "/s") : cat(", ", std::llround(rate * 60), "/min");
  if (rate > 0 && !more_to_come) {
    append_all(figures, ", ",
               format_duration(std::chrono::seconds{
                   std::llround(std::ceil(static_cast<double>(total - counts.ended()) / rate))}),
               " left");
  }
  const std::size_t length = std::min<std::size_t>(*width / 3, 40);
  const std::size_t filled =
      std::min(length, length * static_cast<std::size_t>(counts.ended()) / static_cast<std::size_t>(total));
  const std::string line =
      cat('[', std::string(filled, '#'), std::string(length - filled, '.'), ']', figures);
  is_drawn_ = write_all(STDERR_FILENO, cat('\r', fitted(line, *width - 1), "\x1b[K"));
}

void Progress::clear() {
  if (std::exchange(is_drawn_, false)) std::ignore = write_all(STDERR_FILENO, "\r\x1b[K");
}

void Progress::notice(JsonView message) {
  if (!message) return;
  const std::string text = message.string();
  // A pause that counts down is still the same pause.
  const std::string gist = text.substr(0, text.find(" for another "));
  if (std::exchange(last_notice_, gist) == gist) return;
  clear();
  tell(text);
}

}  // namespace poold::ctl
