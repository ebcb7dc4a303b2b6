#include "client/poolctl/terminal.hpp"

#include <sys/ioctl.h>

#include <algorithm>
#include <clocale>
#include <cwchar>
#include <numeric>

#include "client/poolctl/failure.hpp"
#include "common/fd.hpp"
#include "common/paths.hpp"

namespace poold::ctl {
namespace {

/// Takes the first character off `text`, and gives its width.
std::size_t take_character(std::string_view& text) {
  const std::size_t length = std::max<std::size_t>(utf8_length(text), 1);
  int width = 1;
  if (length > 1) {
    static const bool has_locale = std::setlocale(LC_CTYPE, "C.UTF-8") != nullptr;
    wchar_t character = 0;
    std::mbstate_t state{};
    if (has_locale && std::mbrtowc(&character, text.data(), length, &state) == length)
      width = ::wcwidth(character);
  }
  text.remove_prefix(length);
  return static_cast<std::size_t>(width < 0 ? 1 : width);
}

}  // namespace

void write_to(int fd, std::string_view bytes) {
  if (write_all(fd, bytes)) return;
  if (errno == EPIPE) throw Failure(Exit::reader_gone, "");
  throw Failure(Exit::job_failed, "cannot write the output: " + errno_text());
}

void print(std::string_view text) {
  write_to(STDOUT_FILENO, text);
}

void tell(std::string_view message) {
  std::string text = "poolctl: ";
  for (const std::string_view line : split(trim(message), '\n')) append_all(text, printable(line), '\n');
  std::ignore = write_all(STDERR_FILENO, text);
}

std::optional<std::size_t> terminal_width(int fd) {
  winsize size{};
  if (::ioctl(fd, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

std::size_t width_of(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) width += take_character(text);
  return width;
}

std::string fitted(std::string_view text, std::size_t width) {
  if (width_of(text) <= width) return std::string(text);
  std::string_view rest = text;
  std::size_t kept = 0;
  for (std::size_t used = 0; (used += take_character(rest)) < width;) kept = text.size() - rest.size();
  return cat(text.substr(0, kept), "…");
}

std::string styled(std::string_view text, Style style) {
  static const bool has_colour =
      ::isatty(STDOUT_FILENO) != 0 && !variable("NO_COLOR") && variable("TERM") != "dumb";
  constexpr auto codes = std::to_array<std::string_view>({"", "1", "2", "32", "31", "36", "33"});
  return has_colour && style != Style::plain ? cat("\x1b[", codes[raw(style)], 'm', text, "\x1b[0m")
                                             : std::string(text);
}

Style style_of_state(std::string_view state) {
  if (state == "succeeded") return Style::good;
  if (state == "failed") return Style::bad;
  if (state == "running") return Style::busy;
  if (state == "blocked") return Style::warning;
  return state == "cancelled" ? Style::faint : Style::plain;
}

std::string Table::text(std::optional<std::size_t> width) const {
  constexpr std::size_t gap = 2;
  std::vector<Cell> header;
  std::vector<std::size_t> widths(titles_.size());
  for (std::size_t column = 0; column < titles_.size(); ++column) {
    header.emplace_back(titles_[column].substr(titles_[column].starts_with('>') ? 1 : 0), Style::bold);
    for (const auto& row : rows_) widths[column] = std::max(widths[column], width_of(row[column].text));
    if (widths[column] > 0 || rows_.empty())
      widths[column] = std::max(widths[column], header.back().text.size()) + gap;
  }
  for (std::size_t total = std::accumulate(widths.begin(), widths.end(), std::size_t{0});
       width && total > *width + gap; --total) {
    std::size_t& widest = *std::ranges::max_element(widths);
    if (widest <= 4 + gap) break;
    --widest;
  }

  std::string text;
  const auto add_line = [&](const std::vector<Cell>& row) {
    std::size_t spaces = 0;  // Written only if text follows.
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string cell = fitted(row[column].text, widths[column] - gap);
      const std::size_t spare = widths[column] - gap - width_of(cell);
      const bool to_the_right = titles_[column].starts_with('>');
      spaces += to_the_right ? spare : 0;
      if (!cell.empty())
        append_all(text, std::string(std::exchange(spaces, 0), ' '), styled(cell, row[column].style));
      spaces += gap + (to_the_right ? 0 : spare);
    }
    text += '\n';
  };
  add_line(header);
  std::ranges::for_each(rows_, add_line);
  return text;
}

void Table::print() const {
  ctl::print(text(terminal_width(STDOUT_FILENO)));
}

}  // namespace poold::ctl
