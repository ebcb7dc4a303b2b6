#pragma once

#include <unordered_map>
#include <vector>

#include "common/fd.hpp"

namespace poold::ctl {

/// Holds jobs' output until each can be printed whole: in memory, and beyond 16 MiB in a temporary file.
class Spool {
 public:
  /// `fd` is where it is to go. Throws if the file cannot be written.
  void add(std::int64_t job, int fd, std::string bytes);
  [[nodiscard]] bool has(std::int64_t job) const { return pieces_.contains(job); }
  void print(std::int64_t job);

 private:
  struct Piece {
    int fd = -1;
    std::string bytes;
    /// If it is in the file instead.
    off_t offset = 0;
    std::size_t size = 0;
  };

  std::unordered_map<std::int64_t, std::vector<Piece>> pieces_;
  std::size_t in_memory_ = 0;
  Fd file_;
  off_t file_end_ = 0;
};

}  // namespace poold::ctl
