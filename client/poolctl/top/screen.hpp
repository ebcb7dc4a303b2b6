#pragma once

#include <termios.h>

#include "common/fd.hpp"
#include "common/text.hpp"

namespace poold::ctl {

/// The whole terminal, for as long as this lives. It is put back on any way out, a signal or Ctrl-Z too.
class Screen {
 public:
  struct Size {
    std::size_t columns = 80;
    std::size_t rows = 24;
  };

  /// Those that are no character.
  static constexpr char up = 'k';
  static constexpr char down = 'j';
  static constexpr char escape = '\x1b';

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  static Size size();
  /// Readable when there are keys to take, or the screen must be drawn again.
  [[nodiscard]] int news() const { return news_.get(); }
  /// Throws Failure on a signal to end, or if the terminal has gone.
  std::string take_keys();
  /// Lines beyond the screen's height or width are cut.
  static void draw(std::string_view text);

 private:
  Fd signals_;
  Fd news_;
};

}  // namespace poold::ctl
