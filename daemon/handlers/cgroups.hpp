#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/fd.hpp"

namespace poold {

/// A cgroup for each tree of processes, where the daemon has been given a cgroup of its own to divide.
class Cgroups {
 public:
  enum class Id : int {};

  Cgroups();
  Cgroups(const Cgroups&) = delete;
  Cgroups& operator=(const Cgroups&) = delete;
  ~Cgroups();

  [[nodiscard]] bool is_available() const { return !root_.empty(); }

  /// An empty one. They are used again, since making one takes as long as starting a process.
  Id take();
  void give_back(Id id);
  /// Throws.
  [[nodiscard]] Fd open(Id id) const;
  [[nodiscard]] std::vector<pid_t> members(Id id) const;

 private:
  [[nodiscard]] std::string path_of(Id id) const;

  std::string root_;
  int made_ = 0;
  std::vector<Id> free_;
};

}  // namespace poold
