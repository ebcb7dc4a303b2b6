#pragma once

#include <list>

#include "daemon/shared/provision.hpp"

namespace poold::jetstream {

/// Reads every message of the stream, once and in order, through any loss of a server. It also judges whether
/// the pool can be reached.
class Follower : Pinned {
 public:
  struct Reader {
    /// Before the first message, and again if the stream turns out not to continue what was read.
    std::function<void(Sequence origin)> begin;
    std::function<void(const Delivery&)> take;
    /// The pool has become reachable, or has ceased to be.
    Callback on_change;
  };

  Follower(Loop& loop, Link& link, Requests& requests, const Names& names, const SharedSettings& settings,
           Reader reader);

  /// Begins again from where it is, as after a change of connection.
  void restart();
  /// Calls back once all that the stream holds now has been read. `patience` is for a time with no progress.
  void catch_up(Duration patience, Done done);

  [[nodiscard]] Sequence position() const { return position_; }
  [[nodiscard]] MonoTime last_progress() const { return last_progress_; }
  /// Whether it has reached the stream's end since it last began.
  [[nodiscard]] bool is_loaded() const { return is_loaded_; }
  [[nodiscard]] bool is_reachable() const { return problem_.empty(); }
  /// For how long `is_reachable` has been as it is.
  [[nodiscard]] Duration steady_for() const { return mono_now() - changed_at_; }
  /// `why` serves if it knows no better cause.
  [[nodiscard]] std::string problem(std::string_view why = {}) const;
  [[nodiscard]] Error unreachable(std::string_view why = {}) const;

 private:
  struct Waiter {
    MonoTime since;
    Duration patience;
    Done done;
    /// None until the stream's leader has said where the end is.
    std::optional<Extent> goal;
    bool is_asked = false;
  };

  void resume_from(Extent extent);
  void begin(Sequence origin);
  void start_over(std::string_view why);
  void take(const Delivery& delivery);
  bool continues(const Delivery& delivery);
  void tick();
  void ask_extent();
  void wake_waiters();
  void set_problem(const std::string& problem);

  Link& link_;
  Requests& requests_;
  const Names& names_;
  const SharedSettings& settings_;
  Reader reader_;

  std::optional<Sequence> origin_;
  Sequence position_{};
  /// When the server stored the message at `position_`, by which it is known again.
  std::optional<WallTime> position_time_;
  /// The stream's end when this try began.
  Sequence end_{};
  std::optional<MonoTime> shorter_since_;
  /// The message that last came after a gap.
  Sequence after_gap_{};

  /// Tells the answers to one try from those to the next.
  std::int64_t try_number_ = 0;
  std::string consumer_inbox_;
  std::int64_t ordinal_ = 0;
  MonoTime next_try_;
  MonoTime last_progress_;
  bool is_loaded_ = false;

  std::string problem_;
  MonoTime changed_at_ = mono_now();
  std::list<Waiter> waiters_;
  bool is_asking_ = false;
  Timer timer_;
};

}  // namespace poold::jetstream
