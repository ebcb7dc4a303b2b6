#pragma once

#include "common/text.hpp"

namespace poold::ctl {

/// A command with GNU parallel's placeholders: {}, {.}, {/}, {//} and {/.}. With none, the line is appended.
class LineTemplate {
 public:
  /// Throws Invalid for a placeholder inside the script of `sh -c` and its like.
  static LineTemplate of_command(Strings words);
  /// The line never becomes part of the script: each placeholder turns into a quoted variable.
  static LineTemplate of_script(std::string_view script);

  [[nodiscard]] Strings fill(std::string_view line) const;

 private:
  Strings words_;
  /// Words before this are taken as they are.
  std::size_t first_open_ = 0;
};

}  // namespace poold::ctl
