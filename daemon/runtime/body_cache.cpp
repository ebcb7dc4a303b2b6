#include "daemon/runtime/body_cache.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

constexpr Bytes capacity = 16 * mib;
constexpr Bytes read_ahead_bytes = 2 * mib;
constexpr std::int64_t read_ahead_ids = 32768;

Bytes size_of(const Submission& submission) {
  constexpr Bytes overhead = 400;
  return overhead + static_cast<Bytes>(submission.args.capacity() + submission.ends.capacity() * 4) +
         (submission.environment ? std::ssize(*submission.environment) / submission.environment.use_count()
                                 : 0);
}

}  // namespace

BodyCache::BodyCache(Engine& engine)
    : engine_(engine), retry_(engine.loop, [this] {
        for (Pool* pool : std::exchange(unlucky_, {})) {
          loading_.erase(pool);
          engine_.scheduler.poke(*pool);
        }
        engine_.dispatcher.wake();
      }) {}

void BodyCache::offer(const SubmissionRef& submission, const Pool& pool) {
  const Bytes each = std::ssize(submission->args) / submission->count() + 1;
  const bool near_front = pool.tally[State::queued] * each < capacity * 3 / 4;
  if (near_front && !pool.paused) insert(submission, submission->count());
}

SubmissionRef BodyCache::take(JobId id) {
  Entry& entry = *find(id);
  SubmissionRef submission = entry.submission;
  if (--entry.uses <= 0) erase(submission->first);
  return submission;
}

BodyCache::Entry* BodyCache::search(JobId id) {
  const auto after = entries_.upper_bound(id);
  if (after == entries_.begin() || id >= std::prev(after)->second.submission->end()) return nullptr;
  return last_ = &std::prev(after)->second;
}

bool BodyCache::load(JobId id, const Group& group) {
  Pool* pool = group.pool;
  if (!loading_.insert(pool).second) return false;

  // The jobs that will follow it: waiting in this pool at the same priority.
  std::vector<JobId> ids;
  Scheduler& scheduler = engine_.scheduler;
  const Priority priority = scheduler.priority_of(id, *scheduler.jobs().find(id));
  Bytes bytes = 0;
  scheduler.jobs().scan_up(id, [&](JobId next, const Job& job) {
    const Group& other = *job.spec->group;
    if (other.pool == pool && other.key.durable == group.key.durable && job.state < State::running &&
        job.state > State::storing && scheduler.priority_of(next, job) == priority && find(next) == nullptr) {
      ids.push_back(next);
      bytes += job.bytes;
    }
    return bytes < read_ahead_bytes && next - id < read_ahead_ids && std::ssize(ids) < pool->tally.waiting();
  });

  engine_.journal(group).ask_now<std::vector<SubmissionRef>>(
      [ids](Store& store) { return store.bodies(ids, read_ahead_bytes); },
      [this, pool, ids](Result<std::vector<SubmissionRef>> result) {
        if (const Error* failure = result.error()) {
          log::error("cannot read job ", ids.front(), ": ", failure->what());
          unlucky_.push_back(pool);
          retry_.no_later_than(mono_now() + std::chrono::seconds{1});
          return;
        }
        for (const SubmissionRef& submission : result.value()) {
          insert(submission, std::ranges::lower_bound(ids, submission->end()) -
                                 std::ranges::lower_bound(ids, submission->first));
        }
        loading_.erase(pool);
        engine_.scheduler.poke(*pool);
        engine_.dispatcher.pump();  // At once, before another read can push these out.
      });
  return false;
}

void BodyCache::insert(const SubmissionRef& submission, std::int64_t uses) {
  if (entries_.contains(submission->first)) return;
  const Bytes size = size_of(*submission);
  while (bytes_ + size > capacity && !oldest_first_.empty()) erase(oldest_first_.front());
  bytes_ += size;
  entries_.emplace_hint(
      entries_.end(), submission->first,
      Entry{submission, uses, size, oldest_first_.insert(oldest_first_.end(), submission->first)});
}

void BodyCache::erase(JobId first) {
  const auto node = entries_.extract(first);
  bytes_ -= node.mapped().size;
  oldest_first_.erase(node.mapped().age);
  last_ = nullptr;
}

}  // namespace poold
