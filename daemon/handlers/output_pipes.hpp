#pragma once

#include "daemon/runtime/attempt.hpp"
#include "daemon/runtime/watchers.hpp"

namespace poold {

/// A child's stdout and stderr.
class OutputPipes : Pinned {
 public:
  using Sink = std::function<void(Stream, std::string_view)>;

  /// While `is_congested`, nothing is read, so the child waits as it would on a slow pipe. Throws.
  OutputPipes(Loop& loop, Watchers& watchers, Sink sink, std::function<bool()> is_congested);

  [[nodiscard]] int child_end(Stream stream) const { return child_ends_[raw(stream)].get(); }
  /// Once the child has its ends. The daemon keeps them open too, so that the child's exit wakes it once, by
  /// its pidfd, rather than also for each pipe that closes.
  void start();
  /// Reads all that has been written so far, congested or not.
  void drain();

 private:
  void await(Stream stream);
  /// True if there may be more.
  bool read(Stream stream);

  Watchers& watchers_;
  Sink sink_;
  std::function<bool()> is_congested_;
  std::array<Fd, 2> child_ends_;
  std::array<std::optional<Watch>, 2> pipes_;
  std::shared_ptr<bool> alive_;
};

}  // namespace poold
