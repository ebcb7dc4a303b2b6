#pragma once

#include "daemon/runtime/loop.hpp"
#include "daemon/runtime/settings.hpp"
#include "proto/error.hpp"

namespace poold {

struct Engine;

/// Brings the engine to rest:  running -> draining (mode wait) -> finishing -> dismissing -> closing.
class Shutdown : Pinned {
 public:
  struct Report {
    /// Unfinished jobs.
    std::int64_t left = 0;
    /// The last commit's, if it failed.
    std::optional<Error> failure;
    /// A handler would not stop, so its thread cannot be joined.
    bool abandoned = false;
  };

  explicit Shutdown(Engine& engine);

  /// A later request can only hurry it. After `timeout` the mode is `now`.
  void request(StopMode mode, std::optional<Duration> timeout);
  /// For TERM and INT.
  void signal();
  /// After each turn.
  void check();

  void when_begun(Callback callback) { at_beginning_.push_back(std::move(callback)); }
  /// Calls back once the store is closed, in the order of these calls.
  void when_closed(std::function<void(const Report&)> callback) { observers_.push_back(std::move(callback)); }

  [[nodiscard]] bool has_begun() const { return mode_.has_value(); }
  [[nodiscard]] bool is_closing() const { return closing_; }
  [[nodiscard]] std::string_view state() const;
  void refuse_if_stopping() const {
    if (mode_)
      throw Error(ErrorKind::stopping,
                  "the daemon is stopping and takes no new work; try again once it has been started");
  }

 private:
  void hurry(StopMode mode);
  void give_up();
  void close();
  void close_stores();

  Engine& engine_;
  std::optional<StopMode> mode_;
  bool signalled_ = false;
  bool dismissed_ = false;
  bool closing_ = false;
  Report report_;
  std::vector<Callback> at_beginning_;
  std::vector<std::function<void(const Report&)>> observers_;
  Timer timeout_;
  Timer last_chance_;
};

}  // namespace poold
