#pragma once

#include <atomic>

#include "daemon/runtime/background.hpp"
#include "daemon/runtime/histogram.hpp"
#include "daemon/runtime/result.hpp"
#include "daemon/runtime/store.hpp"

namespace poold {

/// The loop's way to a store, which lives on a thread of its own. What is recorded during one commit forms
/// the next. All callbacks run on the loop, in the order in which the store dealt with them.
class Journal : Pinned {
 public:
  /// Told of each commit before anyone who waits for it.
  using Observer = std::function<void(Journal&, const Changes&, const Error*)>;

  Journal(Loop& loop, std::unique_ptr<Store> store, bool durable, Observer observer);

  /// For start-up, before the first commit.
  Store& store() { return *store_; }
  [[nodiscard]] bool is_durable() const { return durable_; }

  /// The next commit. If nobody waits for it, it lingers briefly, so that a lone outcome does not put a
  /// sync in the way of the next submit.
  Changes& record() {
    if (!dirty_) make_dirty();
    return open_->changes;
  }
  [[nodiscard]] bool is_unused() const { return !durable_ && commit_number_ == 0 && !dirty_; }
  /// Changes whenever the open commit does.
  [[nodiscard]] std::uint64_t commit_number() const { return commit_number_; }

  /// Calls back once all that is recorded has been stored, or has failed to be. At once, if it is stored.
  void when_tried(Done done);
  /// The same, but it waits through failures until the store works again or is closed.
  void when_saved(Done done);
  /// As `when_tried`, for one who has just recorded a submission and cares for nothing else.
  void when_submitted(Done done);
  /// Starts a large commit now, rather than at the end of this turn of the loop.
  void flush();

  /// Runs `task(store)` on the store's thread, after all that is recorded has been tried.
  template <class Value>
  void ask(std::function<Value(Store&)> task, Then<Value> then) {
    enqueue(bind(std::move(task), std::move(then)), true);
  }
  /// The same, ahead of the open commit.
  template <class Value>
  void ask_now(std::function<Value(Store&)> task, Then<Value> then) {
    enqueue(bind(std::move(task), std::move(then)), false);
  }

  /// All that was recorded before this time is stored.
  [[nodiscard]] MonoTime saved_until() const { return saved_until_; }
  /// Why the last commit failed, if it did.
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }
  /// Whether so much waits to be written that no more should be made.
  [[nodiscard]] bool is_backed_up() const { return open_->changes.bytes > 32 * mib; }
  [[nodiscard]] Usage usage() const { return usage_; }
  [[nodiscard]] const Histogram& commit_times() const { return commit_times_; }

  /// After a last `when_tried`. Whoever still waits, or asks later, gets an error.
  void close(Callback closed);

 private:
  /// Runs with the store, or with none once it is closed, and returns what the loop is to run then.
  using Task = std::function<Callback(Store*)>;

  struct Commit {
    Changes changes;
    std::vector<Done> tried;
    std::vector<Done> saved;
    std::vector<Task> tasks;
  };

  struct Receipt {
    std::optional<Error> failure;
    Usage usage;
    Duration took{};
    bool wants_tidying = false;
  };

  template <class Value>
  static Task bind(std::function<Value(Store&)> task, Then<Value> then) {
    return [task = std::move(task), then = std::move(then)](Store* store) mutable -> Callback {
      std::shared_ptr<Result<Value>> result;
      try {
        if (store == nullptr) throw closed_error();
        result = std::make_shared<Result<Value>>(task(*store));
      } catch (const std::exception& failure) {
        result = std::make_shared<Result<Value>>(Error::from(failure));
      }
      // Moved, so that what the continuation holds is let go on the loop's thread.
      return [then = std::exchange(then, nullptr), result] { then(std::move(*result)); };
    };
  }

  static Error closed_error();
  void make_dirty();
  void wait_for(std::vector<Done> Commit::* list, Done done);
  void enqueue(Task task, bool after_commit);
  void run_on_thread(Callback work);
  [[nodiscard]] bool is_quick_to_commit() const;
  [[nodiscard]] bool may_leave_outcomes() const;
  void commit_due();
  void send(bool on_this_thread);
  Receipt commit(const Changes& changes);
  void receive(const Receipt& receipt);
  void note_health(const std::optional<Error>& failure);

  Loop& loop_;
  std::unique_ptr<Store> store_;
  bool durable_;
  Observer observer_;
  std::unique_ptr<Commit> open_ = std::make_unique<Commit>();
  std::unique_ptr<Commit> sent_;
  std::uint64_t commit_number_ = 0;
  bool dirty_ = false;
  MonoTime dirty_since_;
  MonoTime sent_at_;
  MonoTime saved_until_;
  /// The open commit goes as soon as the one before it is back.
  bool due_ = false;
  /// Of those who wait for the open commit.
  std::size_t submitters_ = 0;
  bool closed_ = false;
  std::optional<Error> failure_;
  Usage usage_;
  Histogram commit_times_;
  /// How many commits in a row were quick.
  int quick_commits_ = 0;
  /// While this is zero, the store is the loop's to use.
  std::atomic<int> thread_work_ = 0;
  Soon flush_soon_;
  Timer linger_;
  Background thread_{"poold-store"};
};

}  // namespace poold
