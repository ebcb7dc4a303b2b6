#pragma once

#include <sys/resource.h>

#include <csignal>

#include "common/fd.hpp"
#include "daemon/runtime/settings.hpp"

namespace poold {

using Variables = ByName<std::string>;

struct SpawnRequest {
  Strings argv;
  /// Empty for the daemon's own.
  std::string cwd;
  const Variables* environment = nullptr;
  /// These override it.
  Variables extra;
  const Account* user = nullptr;
  std::optional<int> umask;
  /// The kernel kills it if the daemon dies.
  bool dies_with_daemon = false;
  /// What become descriptors 0 to 4. The first -1 ends the list.
  std::array<int, 5> descriptors{-1, -1, -1, -1, -1};
};

/// A program that could not be started through its own fault, or the job's. A shortage of the daemon's own is
/// a std::system_error instead.
class SpawnError : public std::runtime_error {
 public:
  SpawnError(const std::string& message, int exit_code)
      : std::runtime_error(message), exit_code_(exit_code) {}
  /// As a shell would give: 127 for a program that was not found, else 126.
  [[nodiscard]] int exit_code() const { return exit_code_; }

 private:
  int exit_code_;
};

struct Spawned {
  pid_t pid = 0;
  Fd pidfd;
};

/// Starts programs, each in a session of its own, without copying the daemon's memory.
class Spawner {
 public:
  /// Raises the daemon's limit on descriptors. Programs get the original.
  Spawner();

  /// `cgroup` is the folder of the one to start it in, if it is open.
  Spawned spawn(const SpawnRequest& request, const Fd& cgroup);
  static bool can_start_in_cgroup();

 private:
  rlimit descriptor_limit_{};
  /// Found at the first spawn, when the daemon has set them all.
  std::optional<std::vector<int>> changed_signals_;
  std::vector<char> child_stack_;
};

}  // namespace poold
