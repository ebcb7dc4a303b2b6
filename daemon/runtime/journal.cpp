#include "daemon/runtime/journal.hpp"

#include "daemon/runtime/log.hpp"

namespace poold {
namespace {

constexpr Duration linger_time = std::chrono::milliseconds{2};
constexpr Duration retry_time = std::chrono::milliseconds{250};
constexpr Duration quick_commit = std::chrono::milliseconds{1};
constexpr int quick_commits_needed = 4;

template <class Item>
void put_before(std::vector<Item>& later, std::vector<Item>& earlier) {
  earlier.insert(earlier.end(), std::make_move_iterator(later.begin()), std::make_move_iterator(later.end()));
  later = std::exchange(earlier, {});
}

}  // namespace

void Changes::prepend(Changes&& earlier) {
  for (const auto& refused : earlier.submissions) earlier.bytes -= std::ssize(refused->args);
  bytes += earlier.bytes;
  marks.merge(std::move(earlier.marks));
  put_before(attempts, earlier.attempts);
  put_before(outcomes, earlier.outcomes);
  put_before(keys, earlier.keys);
  put_before(settings, earlier.settings);
  if (!next_id) next_id = earlier.next_id;
}

Journal::Journal(Loop& loop, std::unique_ptr<Store> store, bool durable, Observer observer)
    : loop_(loop),
      store_(std::move(store)),
      durable_(durable),
      observer_(std::move(observer)),
      flush_soon_(loop, [this] { commit_due(); }),
      linger_(loop, [this] {
        const MonoTime time = dirty_since_ + (failure_ ? retry_time : linger_time);
        if (dirty_ && time > mono_now()) return linger_.at(time);
        due_ = dirty_;
        commit_due();
      }) {}

Error Journal::closed_error() {
  return {ErrorKind::stopping, "the daemon has stopped; try again once it has been started"};
}

void Journal::make_dirty() {
  dirty_ = true;
  dirty_since_ = mono_now();
  if (!linger_.is_set()) linger_.after(failure_ ? retry_time : linger_time);
}

void Journal::when_tried(Done done) {
  wait_for(&Commit::tried, std::move(done));
}
void Journal::when_saved(Done done) {
  wait_for(&Commit::saved, std::move(done));
}

void Journal::when_submitted(Done done) {
  ++submitters_;
  when_tried(std::move(done));
}

void Journal::wait_for(std::vector<Done> Commit::* list, Done done) {
  if (closed_ && dirty_) {
    const Error error = failure_.value_or(closed_error());
    done(&error);
  } else if (dirty_) {
    (*open_.*list).push_back(std::move(done));
    due_ |= !failure_ || list == &Commit::tried;
    flush_soon_.request();
  } else if (sent_) {
    (*sent_.*list).push_back(std::move(done));
  } else {
    done(nullptr);
  }
}

void Journal::enqueue(Task task, bool after_commit) {
  if (closed_) {
    loop_.post(task(nullptr));
  } else if (after_commit && dirty_) {
    open_->tasks.push_back(std::move(task));
    due_ = true;
    flush_soon_.request();
  } else {
    run_on_thread([this, task = std::move(task)] { loop_.post(task(store_.get())); });
  }
}

void Journal::run_on_thread(Callback work) {
  ++thread_work_;
  thread_.run([this, work = std::move(work)] {
    work();
    --thread_work_;
  });
}

/// Waking the store's thread, and being woken by it, takes about as long as a sync on a fast disk. So when
/// there is little to write and the disk has been quick, the loop commits by itself.
bool Journal::is_quick_to_commit() const {
  const Changes& changes = open_->changes;
  return quick_commits_ >= quick_commits_needed && thread_work_ == 0 && changes.bytes < 4 * kib &&
         changes.submissions.size() + changes.marks.size() + changes.outcomes.size() <= 8 &&
         open_->tasks.empty();
}

/// Outcomes are more than half the work of a small commit, and can linger on if nothing in it depends on
/// them.
bool Journal::may_leave_outcomes() const {
  const Changes& changes = open_->changes;
  const auto is_plain = [](const auto& submission) { return submission->options == "{}"; };
  return submitters_ > 0 && open_->tried.size() == submitters_ && open_->saved.empty() &&
         changes.has_only_jobs() && std::ranges::all_of(changes.submissions, is_plain) &&
         mono_now() - dirty_since_ < linger_time;
}

void Journal::flush() {
  if (!due_ || sent_ || closed_) return;
  if (is_quick_to_commit()) {
    flush_soon_.request();  // What else has come in this turn can still join it.
  } else {
    send(false);
  }
}

void Journal::commit_due() {
  if (due_ && !sent_ && !closed_) send(is_quick_to_commit());
}

void Journal::send(bool on_this_thread) {
  const bool leaves_outcomes = on_this_thread && !open_->changes.outcomes.empty() && may_leave_outcomes();
  sent_ = std::exchange(open_, std::make_unique<Commit>());
  if (leaves_outcomes) {
    open_->changes.outcomes.swap(sent_->changes.outcomes);
    for (const OutcomeRow& row : open_->changes.outcomes) open_->changes.bytes += std::ssize(row.records);
  } else {
    sent_at_ = mono_now();
  }
  dirty_ = leaves_outcomes;
  due_ = false;
  submitters_ = 0;
  ++commit_number_;
  if (on_this_thread) {
    const Receipt receipt = commit(sent_->changes);
    if (receipt.wants_tidying) run_on_thread([this] { store_->tidy(); });
    receive(receipt);
    return;
  }
  run_on_thread([this, &changes = sent_->changes] {
    loop_.post([this, receipt = commit(changes)] { receive(receipt); });
    store_->tidy();
  });
  for (Task& task : sent_->tasks) enqueue(std::exchange(task, nullptr), false);
}

Journal::Receipt Journal::commit(const Changes& changes) {
  Receipt receipt;
  const MonoTime start = mono_now();
  try {
    receipt.usage = store_->commit(changes);
  } catch (const std::exception& error) {
    receipt.failure.emplace(ErrorKind::store_failed, error.what());
  }
  receipt.took = mono_now() - start;
  receipt.wants_tidying = store_->wants_tidying();
  return receipt;
}

void Journal::receive(const Receipt& receipt) {
  const std::optional<Error>& failure = receipt.failure;
  quick_commits_ =
      !failure && receipt.took < quick_commit ? std::min(quick_commits_ + 1, quick_commits_needed) : 0;
  const std::unique_ptr<Commit> commit = std::move(sent_);
  const Error* error = failure ? &*failure : nullptr;
  note_health(failure);
  commit_times_.add(receipt.took);
  Changes settled;
  if (failure) {
    settled.submissions = commit->changes.submissions;
    // Even with nothing to repeat, a commit is the way to learn that the store works again.
    record().prepend(std::move(commit->changes));
    put_before(open_->saved, commit->saved);
  } else {
    usage_ = receipt.usage;
    saved_until_ = sent_at_;
    settled = std::move(commit->changes);
    flush();
  }
  observer_(*this, settled, error);
  for (const Done& done : commit->tried) done(error);
  for (const Done& done : commit->saved) done(nullptr);
  flush();
}

void Journal::note_health(const std::optional<Error>& failure) {
  if (failure && !failure_) log::error(failure->what(), "; refusing new jobs until it works again");
  if (!failure && failure_) log::info("the store works again");
  failure_ = failure;
}

void Journal::close(Callback closed) {
  closed_ = true;
  const std::unique_ptr<Commit> last = std::exchange(open_, std::make_unique<Commit>());
  const Error error = failure_.value_or(closed_error());
  for (const Done& done : last->tried) done(&error);
  for (const Done& done : last->saved) done(&error);
  for (const Task& task : last->tasks) loop_.post(task(nullptr));
  thread_.run([this, closed = std::move(closed)] {
    store_.reset();
    loop_.post(closed);
  });
}

}  // namespace poold
