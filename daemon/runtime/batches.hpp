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

 private:
  void save(const Batch& batch);

  Engine& engine_;
  std::int64_t last_number_ = 0;
};

}  // namespace poold
