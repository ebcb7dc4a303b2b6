#pragma once

#include "daemon/config/config.hpp"

namespace poold {

struct CommandLine {
  ConfigSources sources;
  bool check = false;
  bool print_socket = false;
  bool paused = false;
  /// Gets a byte, and is closed, once the daemon serves.
  int ready_fd = -1;
  /// Set if there is nothing more to do, as after --help.
  std::optional<int> exit_status;
};

CommandLine parse_command_line(int argc, char** argv);

}  // namespace poold
