#include "daemon/shared/index.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold::jetstream {

Index::Index(Engine& engine, Pool& pool, Home home, Listener listener)
    : engine_(engine),
      pool_(pool),
      home_(home),
      listener_(std::move(listener)),
      due_timer_(engine.loop, [this] { pass_time(); }) {}

const Holder* Index::holder_of(JobId id) const {
  const auto found = holders_.find(id);
  return found == holders_.end() ? nullptr : &found->second;
}

std::string Index::key_name(Uid owner, std::string_view handler, std::string_view key) {
  return cat(owner, '/', handler, '/', key);
}

std::optional<JobId> Index::key_holder(const std::string& name, WallTime now) const {
  const auto found = holds_.find(name);
  return found != holds_.end() && found->second.until > now ? std::optional(found->second.id) : std::nullopt;
}

bool Index::holds_key(JobId id, WallTime now) const {
  const auto key = keys_.find(id);
  return key != keys_.end() && key_holder(key->second.name, now) == id;
}

const SharedPool::ScheduleRun* Index::last_run(const std::string& schedule) const {
  const auto found = runs_.find(schedule);
  return found == runs_.end() ? nullptr : &found->second;
}

std::optional<Duration> Index::longest_wait() {
  if (pool_.shared[State::queued] == 0) return std::nullopt;
  WallTime since;
  entries_.scan_up(first_queued_, [&](JobId id, const Entry& entry) {
    first_queued_ = id;
    since = entry.time;
    return entry.state != State::queued;
  });
  return std::max(wall_now() - since, Duration{});
}

std::size_t Index::size_of_order(const std::string& name) const {
  const auto found = orders_.find(name);
  return found == orders_.end() ? 0 : found->second.parts.size();
}

Strings Index::take_abandoned_orders() {
  Strings abandoned;
  for (auto& [name, order] : orders_) {
    if (mono_now() - order.last_heard < 3 * SharedPool::deadline) continue;
    order.last_heard = mono_now();
    abandoned.push_back(name);
  }
  return abandoned;
}

void Index::clear(Sequence origin) {
  replace_totals({}, jobs_below(Sequence{numbers_per_home}));
  orders_.clear();
  runs_.clear();
  voids_.clear();
  spent_floors_.clear();
  knows_trim_ = false;
  pause_ = {};
  pause_set_by_ = {};
  set_aside_ = 0;
  origin_ = floor_ = origin;
}

void Index::set_state(JobId id, Entry& entry, State state) {
  const State old = std::exchange(entry.state, state);
  const Bytes waiting = (state < State::running ? Bytes{entry.args_bytes} : 0) -
                        (old < State::running ? Bytes{entry.args_bytes} : 0);
  entry.group->count([&](Tally& tally) {
    --tally[old];
    ++tally[state];
    tally.waiting_bytes += waiting;
  });
  const std::int64_t finished = (is_final(state) ? 1 : 0) - (is_final(old) ? 1 : 0);
  finished_.jobs += finished;
  finished_.bytes += finished * entry.bytes;
  if (old == State::running) holders_.erase(id);
  if (state == State::queued) first_queued_ = std::min(first_queued_, id);
  // The end of an attempt or of a job is told with its reason.
  if (is_news_ && old != State::running && state != old && state != State::storing && !is_final(state))
    engine_.events.of_job(id, *entry.group, state, entry.attempts);
}

void Index::make_wait(JobId id, Entry& entry, std::optional<WallTime> due) {
  const bool is_early = due && *due > wall_now();
  entry.time = is_early ? *due : std::max(now_, due.value_or(now_));
  set_state(id, entry, is_early ? State::scheduled : State::queued);
  if (!is_early) return;
  due_.emplace(*due, id);
  due_timer_.set(due_.top().first);
}

void Index::pass_time() {
  is_news_ = true;
  const WallTime now = wall_now();
  for (int budget = 4096; budget > 0 && !due_.empty() && due_.top().first <= now; --budget) {
    const auto [due, id] = due_.top();
    due_.pop();
    Entry* entry = find(id);
    if (entry != nullptr && entry->state == State::scheduled && entry->time == due)
      set_state(id, *entry, State::queued);
  }
  if (pool_.shared[State::scheduled] == 0) due_ = {};
  due_timer_.set(due_.empty() ? std::nullopt : std::optional(due_.top().first));
  engine_.meter.note_activity();
}

void Index::set_unclaimed(Entry& entry, bool is_unclaimed) {
  if (std::exchange(entry.is_unclaimed, is_unclaimed) != is_unclaimed)
    entry.group->count([&](Tally& tally) { tally.unclaimed_failures += is_unclaimed ? 1 : -1; });
}

/// Only while it is unfinished.
void Index::add_bytes(Entry& entry, std::size_t bytes) {
  entry.bytes = static_cast<std::uint32_t>(std::min<std::size_t>(entry.bytes + bytes, UINT32_MAX));
}

void Index::drop(JobId id) {
  Entry& entry = *find(id);
  set_unclaimed(entry, false);
  set_state(id, entry, State::storing);
  entry.group->count([&](Tally& tally) {
    --tally[State::storing];
    tally.waiting_bytes -= entry.args_bytes;
  });
  if (const auto key = keys_.extract(id)) {
    const auto hold = holds_.find(key.mapped().name);
    if (hold != holds_.end() && hold->second.id == id) holds_.erase(hold);
  }
  entries_.erase(id);
}

void Index::replace_totals(Totals totals, const std::vector<JobId>& dropped) {
  Totals before = std::exchange(trimmed_, std::move(totals));
  for (const auto& total : before) total.first->count([&](Tally& tally) { tally.add(total.second, -1); });
  for (const auto& total : trimmed_) total.first->count([&](Tally& tally) { tally.add(total.second, +1); });
  for (const JobId id : dropped) {
    before.try_emplace(find(id)->group);
    drop(id);
  }
  // A batch whose totals are gone must not pass for one in which nothing failed.
  for (const auto& [group, tally] : before) {
    if (group->batch != nullptr && group->batch->tally.by_state == Tally{}.by_state)
      group->batch->is_used = false;
  }
}

Group& Index::group_of(const std::string& handler, const std::string& batch, Uid owner) {
  const auto is_it = [&](const GroupKey& key) {
    return key.owner == owner && key.handler == handler && key.batch == batch;
  };
  if (last_group_ == nullptr || !is_it(last_group_->key))
    last_group_ = &engine_.catalog().group({handler, pool_.name, batch, owner, false, Sharing::shared});
  last_group_->mark_used();
  return *last_group_;
}

}  // namespace poold::jetstream
