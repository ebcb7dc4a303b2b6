#pragma once

#include "daemon/handlers/nursery.hpp"
#include "daemon/runtime/attempt.hpp"

namespace poold {

/// A started program with all its descendants. It is over when the program has ended and so has all it left.
class ProcessTree : Pinned {
 public:
  /// Throws as Spawner::spawn does. `on_over` may destroy this.
  ProcessTree(Nursery& nursery, SpawnRequest& request, Callback on_over);

  /// TERM to every process, and KILL after `grace`. A later call can only hurry it.
  void terminate(Duration grace);

  [[nodiscard]] Bytes resident_memory();

  // Once it is over.

  [[nodiscard]] bool succeeded() const { return status_ == 0; }
  /// "exited with status 3", "was killed by signal 9 (Killed)".
  [[nodiscard]] std::string ending() const;
  void describe(AttemptDetails& details) const;
  void measure(AttemptDetails& details) const;

 private:
  ProcessTree(Nursery& nursery, Spawned spawned, Callback on_over);
  void check();
  void send(int signal, const std::vector<pid_t>& members) const;
  void reap();

  Nursery& nursery_;
  pid_t root_;
  Watch pidfd_;
  Callback on_over_;
  std::optional<Timer> timer_;
  /// The root stays unreaped to the last, so that its id, which names the session, cannot be reused.
  bool root_ended_ = false;
  std::optional<MonoTime> term_at_;
  std::optional<MonoTime> kill_at_;
  Duration pause_ = std::chrono::milliseconds{1};
  int status_ = 0;
  rusage usage_{};
};

}  // namespace poold
