#include "daemon/runtime/intake.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

constexpr std::int64_t id_reserve = 1 << 20;

bool same_environment(const std::shared_ptr<const std::string>& stored, const Order::Item& item) {
  if (item.environment == nullptr || !stored) return item.environment == nullptr && !stored;
  return stored == *item.environment || *stored == **item.environment;
}

}  // namespace

bool Intake::Need::fits(std::int64_t waiting_jobs, Bytes waiting_bytes) const {
  return waiting_jobs + jobs <= pool->rules.queue_size && waiting_bytes + bytes <= pool->rules.queue_bytes;
}

bool Intake::Need::fits_beside(const Need& ahead) const {
  return fits(pool->tally.waiting() + pool->shared.waiting() + ahead.jobs,
              pool->tally.waiting_bytes + pool->shared.waiting_bytes + ahead.bytes);
}

bool Intake::may_share(const Order& order, bool block, const Retry& retry) {
  engine_.shutdown.refuse_if_stopping();
  measure(order);
  return has_room(block, retry) && engine_.shared.of(*order.shared_pool())->has_room(retry.call);
}

bool Intake::accept(const Order& order, const Caller& caller, bool block, const Parents& parents,
                    std::vector<Receipt>& receipts, const Retry& retry) {
  engine_.shutdown.refuse_if_stopping();
  if (order.items().empty()) return true;
  const Group& first_group = *order.items().front().terms->spec->group;
  Journal& journal = engine_.journal(first_group);

  const Spec* checked = nullptr;
  for (const Order::Item& item : order.items()) {
    const Spec* spec = item.terms->spec.get();
    if (std::exchange(checked, spec) == spec || spec->options.after.empty()) continue;
    try {
      check_parents(*spec, caller, parents);
    } catch (const std::runtime_error& failure) {
      throw order.is_list ? Error::from(failure).of_item(&item - order.items().data()) : Error::from(failure);
    }
  }
  if (Journal* undecided = measure(order)) {
    undecided->when_tried([call = retry.call](const Error*) { call(); });
    return false;
  }
  if (!has_room(block, retry)) return false;

  Journal* bottleneck = journal.is_backed_up() ? &journal : nullptr;
  if (!journal.is_durable() && !has_ids(std::ssize(order.items()))) bottleneck = &engine_.disk;
  if (bottleneck != nullptr) {
    if (const std::optional<Error>& failure = bottleneck->failure()) throw Error(*failure);
    bottleneck->when_tried([call = retry.call](const Error*) { call(); });
    return false;
  }

  const Terms* terms = nullptr;
  std::optional<JobId> doom;
  for (const Order::Item& item : order.items()) {
    const SpecRef& spec = item.terms->spec;
    if (std::exchange(terms, item.terms) != item.terms) {
      doom = failed_parent(*spec, parents);
      if (terms->max_failures) engine_.batches.limit_failures(*spec->group->batch, *terms->max_failures);
    }
    if (const std::optional<JobId> holder = key_holder(*spec)) {
      receipts.push_back({*holder, true});
      continue;
    }
    const JobId id = std::exchange(next_id_, next_id_ + 1);
    append(item, id);
    engine_.scheduler.reserve(id, spec, static_cast<std::uint32_t>(item.args.size()), doom);
    receipts.push_back({id, false});
  }
  return true;
}

Journal* Intake::measure(const Order& order) {
  needs_.clear();
  for (const Order::Item& item : order.items()) {
    if (const std::optional<JobId> id = key_holder(*item.terms->spec)) {
      const Job* holder = engine_.scheduler.jobs().find(*id);
      if (holder != nullptr && holder->state == State::storing) return &engine_.journal(*holder->spec->group);
      continue;
    }
    Pool* pool = item.terms->spec->group->pool;
    auto need = std::ranges::find(needs_, pool, &Need::pool);
    if (need == needs_.end()) need = needs_.insert(need, {pool});
    ++need->jobs;
    need->bytes += std::ssize(item.args);
  }
  return nullptr;
}

bool Intake::has_room(bool block, const Retry& retry) {
  for (const Need& need : needs_) {
    const Pool& pool = *need.pool;
    if (need.fits_beside({})) continue;
    const std::string limits =
        cat("queue_size = ", pool.rules.queue_size, ", queue_bytes = ", format_size(pool.rules.queue_bytes));
    if (!need.fits(0, 0)) {
      throw Error(ErrorKind::queue_full,
                  cat("this is more than the queue of pool ", quote(pool.name), " can ever hold (", limits,
                      "); submit less at once, or raise the limit"));
    }
    if (!block) {
      throw Error(ErrorKind::queue_full, cat("the queue of pool ", quote(pool.name), " is full (", limits,
                                             "); submit with block to wait for room, or raise the limit"));
    }
    blocked_.push_back({need, retry.call, retry.sender});
    return false;
  }
  return true;
}

void Intake::wake_blocked() {
  if (blocked_.empty()) return;
  // Room is counted as promised to those who came first, so that a large order is not passed over for good.
  std::unordered_map<const Pool*, Need> promised;
  blocked_.remove_if([](const Blocked& waiter) { return waiter.sender.expired(); });
  const std::size_t woken = blocked_.remove_if([&](const Blocked& waiter) {
    const Pool& pool = *waiter.need.pool;
    Need& ahead = promised[&pool];
    const bool go = waiter.need.fits_beside(ahead) || !waiter.need.fits(0, 0) || !pool.exists ||
                    engine_.shutdown.has_begun();
    ahead.jobs += waiter.need.jobs;
    ahead.bytes += waiter.need.bytes;
    if (go) waiter.retry();
    return go;
  });
  if (woken > 0 && !blocked_.empty())
    engine_.dispatcher.wake();  // Room that they do not take is the next one's.
}

bool Intake::has_ids(std::int64_t count) {
  if (requested_ - next_id_ < count + id_reserve / 2) reserve_ids(count);
  return next_id_ + count <= reserved_;
}

void Intake::reserve_ids(std::int64_t count) {
  requested_ = std::max(requested_, next_id_ + count + id_reserve);
  engine_.disk.record().next_id = requested_;
  engine_.disk.when_saved([this, stored = requested_](const Error* failure) {
    if (failure == nullptr) reserved_ = std::max(reserved_, stored);
  });
}

void Intake::return_unused_ids() {
  if (requested_ > next_id_) engine_.disk.record().next_id = next_id_;
}

void Intake::check_parents(const Spec& spec, const Caller& caller, const Parents& parents) {
  for (const JobId id : spec.options.after) {
    const Job* job = engine_.scheduler.jobs().find(id);
    const auto stored = parents.find(id);
    if (job == nullptr && stored == parents.end())
      throw Error(ErrorKind::unknown_job, cat("after: ", unknown_job(id).what()));
    const Group& group = job != nullptr ? *job->spec->group : engine_.catalog().group(stored->second.group);
    caller.require_sight(id, group);
    if (group.key.durable != spec.group->key.durable) {
      throw Invalid(cat("after: job ", id, " and this job must both be in durable pools, or neither"));
    }
  }
}

std::optional<JobId> Intake::failed_parent(const Spec& spec, const Parents& parents) {
  for (const JobId id : spec.options.after) {
    if (engine_.scheduler.jobs().find(id) != nullptr) continue;
    if (parents.at(id).state > State::succeeded || engine_.recorder.failed_lately(id)) return id;
  }
  return std::nullopt;
}

std::optional<JobId> Intake::key_holder(const Spec& spec) {
  if (spec.options.key.empty() || spec.group->key.sharing != Sharing::none) return std::nullopt;
  return engine_.scheduler.keys().holder(Keys::full_name(spec), wall_now());
}

void Intake::append(const Order::Item& item, JobId id) {
  const Terms& terms = *item.terms;
  Changes& changes = engine_.journal(*terms.spec->group).record();
  Submission* row = changes.submissions.empty() ? nullptr : changes.submissions.back().get();
  if (row == nullptr || row->end() != id || row->count() == jobs_per_row ||
      row->args.size() + item.args.size() > bytes_per_row || !same_environment(row->environment, item) ||
      (row->spec != terms.spec &&
       (row->group != terms.spec->group->id || row->options != terms.options_text))) {
    const Submission* previous = row;
    row = changes.submissions.emplace_back(std::make_shared<Submission>()).get();
    row->first = id;
    row->group = terms.spec->group->id;
    row->submitted_at = wall_now();
    row->options = terms.options_text;
    row->spec = terms.spec;
    if (item.environment != nullptr) row->environment = *item.environment;
    if (previous != nullptr && previous->count() == jobs_per_row) {  // The next is likely to be as full.
      row->args.reserve(previous->args.size());
      row->ends.reserve(jobs_per_row);
    }
    last_ = changes.submissions.back();
  }
  row->add(item.args);
  changes.bytes += std::ssize(item.args) + 1;
}

/// A commit that fails may be in the store all the same, until another has taken its place.
void Intake::note_refusals(const Changes& changes, bool failed) {
  if (!failed) {
    if (refused_ != nullptr) engine_.ledger.give_back(*std::exchange(refused_, nullptr));
  } else if (!changes.submissions.empty()) {
    if (refused_ == nullptr) (refused_ = &engine_.ledger.take())->job = changes.submissions.front()->first;
    refused_->started = raw(changes.submissions.back()->end());
  }
}

void Intake::settle(const Changes& changes, bool failed) {
  if (changes.submissions.empty()) return;
  const Now now = read_clocks();
  for (const auto& submission : changes.submissions) {
    if (!failed) engine_.bodies.offer(submission, *submission->spec->group->pool);
    for (JobId id = submission->first; id < submission->end(); ++id) {
      if (failed) {
        engine_.scheduler.withdraw(id, now);
      } else {
        engine_.scheduler.admit(id, now);
      }
    }
  }
  engine_.recorder.record_ended(now.wall);
}

}  // namespace poold
