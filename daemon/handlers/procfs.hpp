#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "common/units.hpp"

/// What /proc says of processes. One that has gone, or may not be looked at, gives nothing.
namespace poold::procfs {

/// The variable that marks every process of one tree, with a number that no other tree has.
inline constexpr std::string_view tree_variable = "POOLD_TREE";

struct Status {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t session = 0;
  bool is_dead = false;
  /// In clock ticks since boot.
  std::int64_t started = 0;
  Bytes resident = 0;
};

std::optional<Status> status_of(pid_t pid);
std::optional<std::uint64_t> tree_of(pid_t pid);
std::vector<pid_t> children_of(pid_t pid);
std::vector<pid_t> all_processes();
std::vector<pid_t> parse_pids(std::string_view text, char separator = ' ');

std::int64_t ticks_now();

}  // namespace poold::procfs
