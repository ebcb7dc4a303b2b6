#pragma once

#include "daemon/handlers/output_pipes.hpp"
#include "daemon/handlers/process_tree.hpp"
#include "daemon/handlers/workshop.hpp"

namespace poold {

/// An attempt of exec or of a command handler: one process, and whatever that starts.
class ProcessJob : Pinned {
 public:
  /// `on_end` comes in a later turn, once the run's record is filled in. It may destroy this.
  ProcessJob(Workshop& workshop, Run& run, Callback on_end);

  void stop();

 private:
  void try_start();
  void spawn();
  void conclude();
  void later(Duration delay);

  Workshop& workshop_;
  Run& run_;
  Callback on_end_;
  std::optional<OutputPipes> pipes_;
  std::optional<ProcessTree> tree_;
  std::optional<Timer> timer_;
};

}  // namespace poold
