#pragma once

#include "daemon/runtime/journal.hpp"

namespace poold {

struct Engine;

/// Decides when one store is pruned. The work goes in slices, between commits.
class Retention : Pinned {
 public:
  Retention(Engine& engine, Journal& journal);

  void configure();
  /// After a commit that held outcomes.
  void note_outcomes();

  /// On a user's request. Gives the number of jobs removed.
  void prune(const Selection& selection, WallTime finished_before, Then<std::int64_t> then,
             std::int64_t so_far = 0);

 private:
  [[nodiscard]] RetentionRules rules() const;
  void enforce();
  void run_slice(std::function<Pruned(Store&)> slice, Then<Pruned> then);
  void wake_for(std::optional<WallTime> oldest);

  Engine& engine_;
  Journal& journal_;
  bool busy_ = false;
  bool has_timer_ = false;
  /// What was left after the last pass, which may be over the limits if it is protected.
  Usage floor_;
  WallTimer timer_;
};

}  // namespace poold
