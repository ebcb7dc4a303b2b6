#pragma once

#include "daemon/core/catalog.hpp"
#include "daemon/runtime/changes.hpp"
#include "daemon/runtime/loop.hpp"

namespace poold {

struct Engine;

/// Keeps in the store what a batch has besides its jobs.
class Batches : Pinned {
 public:
  explicit Batches(Engine& engine) : engine_(engine) {}

  void restore(const Setting& setting);
  /// A name that neither a batch of this user nor a pool has.
  std::string new_name(Uid owner);

  void limit_failures(Batch& batch, std::int64_t max_failures);
  /// A batch that is left open is one whose input was cut short.
  void set_open(Batch& batch, bool open);

  /// Whether a client, of any daemon, is still adding jobs to it.
  [[nodiscard]] bool has_feeder(const Batch& batch) const;

  void set_halted(Batch& batch, bool halted);
  /// For a batch that the core has halted.
  void save(const Batch& batch);

 private:
  Engine& engine_;
  std::int64_t last_number_ = 0;
};

}  // namespace poold
