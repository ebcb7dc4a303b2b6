#pragma once

#include <string>
#include <vector>

#include "common/text.hpp"

namespace poold::ctl {

/// Bytes to stdout or stderr, as they are. Throws Failure if they cannot be written.
void write_to(int fd, std::string_view bytes);
void print(std::string_view text);
/// "poolctl: message" on stderr, made safe for a terminal.
void tell(std::string_view message);

/// None unless it is a terminal.
std::optional<std::size_t> terminal_width(int fd);
/// The columns that printable text takes, and as much of it as fits.
std::size_t width_of(std::string_view text);
std::string fitted(std::string_view text, std::size_t width);

enum class Style : std::uint8_t { plain, bold, faint, good, bad, busy, warning };
/// For stdout. Plain unless that is a terminal and NO_COLOR is unset.
std::string styled(std::string_view text, Style style);
Style style_of_state(std::string_view state);

/// Aligned columns. Cells are made printable, and on a terminal the longest are cut to fit.
class Table {
 public:
  struct Cell {
    Cell(std::string_view value, Style look = Style::plain)
        : text(printable(value)), style(look) {}                       // NOLINT(*-explicit-*)
    Cell(const std::string& value) : Cell(std::string_view(value)) {}  // NOLINT(*-explicit-*)
    std::string text;
    Style style;
  };

  /// A title that begins with '>' is of a column of numbers. A column with no text in it is left out.
  explicit Table(std::vector<std::string_view> titles) : titles_(std::move(titles)) {}

  void add(std::vector<Cell> row) { rows_.push_back(std::move(row)); }
  [[nodiscard]] std::string text(std::optional<std::size_t> width) const;
  void print() const;

 private:
  std::vector<std::string_view> titles_;
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace poold::ctl
