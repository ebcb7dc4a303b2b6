#pragma once

#include "common/time.hpp"
#include "proto/json_view.hpp"

namespace poold::ctl {

struct Counts {
  std::int64_t succeeded = 0;
  std::int64_t failed = 0;
  std::int64_t cancelled = 0;

  static Counts from(JsonView counts);
  [[nodiscard]] std::int64_t ended() const { return succeeded + failed + cancelled; }
  /// "3 succeeded, 1 failed".
  [[nodiscard]] std::string text() const;
};

/// A progress bar on stderr, if that is a terminal, and the daemon's notices, once each, in any case.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  /// `more_to_come`: the total is not known yet.
  void show(const Counts& counts, std::int64_t total, bool more_to_come);
  /// Before anything else is written.
  void clear();
  void notice(JsonView message);

 private:
  MonoTime began_ = mono_now();
  MonoTime next_draw_ = began_ + std::chrono::milliseconds{50};
  std::optional<std::int64_t> ended_at_first_;
  bool is_drawn_ = false;
  std::string last_notice_;
};

}  // namespace poold::ctl
