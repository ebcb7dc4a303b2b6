#pragma once

#include "daemon/core/pool.hpp"
#include "daemon/runtime/changes.hpp"
#include "daemon/runtime/loop.hpp"

namespace poold {

struct Engine;

/// Gives the core each pool's rules: those of the config, under what pause and resize have changed.
class PoolControl : Pinned {
 public:
  struct Size {
    std::optional<int> max_workers;
    std::optional<int> min_workers;
  };

  explicit PoolControl(Engine& engine);

  void restore(const Setting& setting);
  /// Applies the engine's settings.
  void configure();

  /// Throws Error `unknown_pool`.
  Pool& require(const std::string& name);
  /// False for a pool that nobody would look for: one that has gone, or a batch's own, and has no job left.
  [[nodiscard]] bool is_shown(const Pool& pool) const;
  [[nodiscard]] std::optional<WallTime> paused_until(const Pool& pool) const;
  /// Whether it was made for one batch.
  [[nodiscard]] bool is_temporary(const Pool& pool) const;
  /// That of the oldest queued job.
  [[nodiscard]] std::optional<Duration> longest_wait(Pool& pool) const;
  /// What is wrong with it, for people, or empty.
  [[nodiscard]] std::string problem_of(const Pool& pool) const;
  /// What keeps all of this pool's queue from starting, for people, or empty.
  [[nodiscard]] std::string hindrance(const Pool& pool) const;

  /// No pool means all, with those that are made later.
  void pause(Pool* pool, std::optional<WallTime> until);
  void resume(Pool* pool);
  /// Throws Invalid.
  void resize(Pool& pool, Size size);
  Pool& create(const std::string& name, Size size, bool temporary);

 private:
  struct Override {
    bool paused = false;
    std::optional<WallTime> paused_until;
    Size size;
    /// The config's own size when it was resized.
    Size configured;
    bool created = false;
    bool temporary = false;
  };

  void set_paused(Pool* pool, bool paused, std::optional<WallTime> until);
  [[nodiscard]] PoolRules rules_of(const std::string& name) const;
  void inherit_pause(const std::string& name);
  void save(const std::string& name);
  void resume_expired();

  Engine& engine_;
  ByName<Override> overrides_;
  WallTimer resume_timer_;
};

}  // namespace poold
