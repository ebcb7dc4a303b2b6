#pragma once

#include "daemon/core/elastic.hpp"
#include "daemon/runtime/loop.hpp"

namespace poold {

struct Engine;

/// Moves the limits of elastic pools by the kernel's pressure figures. It samples only while one has work.
class Governor : Pinned {
 public:
  explicit Governor(Engine& engine);

  void configure();
  /// After each turn.
  void check();

 private:
  /// The time that tasks have stood still since boot.
  struct Stalls {
    MonoTime at;
    Duration cpu{};
    Duration memory{};
  };

  static std::optional<Stalls> read_stalls();
  void adjust();

  Engine& engine_;
  std::vector<Pool*> pools_;
  std::optional<Stalls> last_;
  Timer timer_;
};

}  // namespace poold
