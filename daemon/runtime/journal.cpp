#include "daemon/runtime/journal.hpp"

#include "daemon/runtime/log.hpp"

namespace poold {
namespace {

constexpr Duration linger_time = std::chrono::milliseconds{2};
constexpr Duration retry_time = std::chrono::milliseconds{250};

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
      flush_soon_(loop, [this] { flush(); }),
      linger_(loop, [this] {
        due_ = dirty_;
        flush();
      }) {}

Error Journal::closed_error() {
  return {ErrorKind::stopping, "the daemon has stopped; try again once it has been started"};
}

void Journal::make_dirty() {
  dirty_ = true;
  if (!linger_.is_set()) linger_.after(failure_ ? retry_time : linger_time);
}

void Journal::when_tried(Done done) {
  wait_for(&Commit::tried, std::move(done));
}
void Journal::when_saved(Done done) {
  wait_for(&Commit::saved, std::move(done));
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
    thread_.run([this, task = std::move(task)] { loop_.post(task(store_.get())); });
  }
}

void Journal::flush() {
  if (due_ && !sent_ && !closed_) send();
}

void Journal::send() {
  sent_ = std::exchange(open_, std::make_unique<Commit>());
  dirty_ = due_ = false;
  ++commit_number_;
  thread_.run([this, &changes = sent_->changes] {
    std::optional<Error> failure;
    Usage usage;
    try {
      usage = store_->commit(changes);
    } catch (const std::exception& error) {
      failure.emplace(ErrorKind::store_failed, error.what());
    }
    loop_.post([this, failure, usage] { receive(failure, usage); });
    store_->tidy();
  });
  for (Task& task : sent_->tasks) enqueue(std::exchange(task, nullptr), false);
}

void Journal::receive(const std::optional<Error>& failure, Usage usage) {
  const std::unique_ptr<Commit> commit = std::move(sent_);
  const Error* error = failure ? &*failure : nullptr;
  note_health(failure);
  Changes settled;
  if (failure) {
    settled.submissions = commit->changes.submissions;
    // Even with nothing to repeat, a commit is the way to learn that the store works again.
    record().prepend(std::move(commit->changes));
    put_before(open_->saved, commit->saved);
  } else {
    usage_ = usage;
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
