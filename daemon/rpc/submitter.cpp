#include "daemon/rpc/submitter.hpp"

#include "daemon/rpc/connection.hpp"
#include "daemon/rpc/waiting.hpp"
#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/queries.hpp"
#include "proto/limits.hpp"

namespace poold {
namespace {

std::vector<std::string_view> term_names_and(std::initializer_list<std::string_view> more) {
  std::vector<std::string_view> names(term_names.begin(), term_names.end());
  names.insert(names.end(), more);
  return names;
}

/// Collects the text of all members but args, and returns the args.
JsonView split_off_args(Members members, std::string& others) {
  JsonView args;
  others.clear();
  for (const JsonView::Member& member : members) {
    if (member.is("args")) {
      args = member.value;
    } else {
      append_all(others, member.name.text(), member.value.text());
    }
  }
  return args;
}

/// Tells the submitter of what will keep its jobs from starting.
void add_notice(Engine& engine, const Pool& pool, JsonObject& result) {
  result.add_given("paused", pool.paused).add_given("notice", engine.pools.hindrance(pool));
}

std::string result_of_one(Engine& engine, const Pool& pool, Intake::Receipt receipt) {
  JsonObject result;
  add_notice(engine, pool, result.add("id", receipt.id).add_given("duplicate", receipt.duplicate));
  return result.text();
}

/// `group` is that of the first job, if there is one.
std::string result_of_many(Engine& engine, const Group* group, const std::vector<Intake::Receipt>& receipts) {
  std::string ids = "[";
  for (const Intake::Receipt& receipt : receipts) {
    if (ids.size() > 1) ids += ',';
    write_json(ids, receipt.id);
  }
  JsonObject result;
  result.add("ids", JsonView(ids += ']'));
  if (group != nullptr)
    add_notice(engine, *group->pool,
               result.add_given("halted", group->batch != nullptr && group->batch->halted));
  return result.text();
}

}  // namespace

JsonView Submitter::learn(const Fields& params) {
  const JsonView args = split_off_args(params.members(), scratch_);
  if (known_.terms && !scratch_.empty() && known_.text == scratch_ &&
      known_.terms->settings == engine_.settings)
    return args;

  static const std::vector<std::string_view> names = term_names_and({"args", "wait", "block", "stream"});
  known_.terms.reset();
  params.allow_only(names);
  known_.wait = params.flag("wait");
  known_.block = params.flag("block");
  known_.stream = params.flag("stream");
  if (known_.stream && !known_.wait) throw Invalid("stream needs wait");
  known_.terms.emplace(engine_, connection_.caller(), params);
  known_.text = params["delay"] ? "" : scratch_;  // A delay counts from each submit.
  return args;
}

bool Submitter::submit(const Message& message, ReplyTo& to) {
  const JsonView args = learn(Fields(message.params));
  const Terms& terms = *known_.terms;  // NOLINT(*-unchecked-optional-access): learn sets it or throws
  order_.clear();
  order_.add(terms, args);
  if (terms.spec->group->key.sharing == Sharing::shared) return submit_shared(to);
  if (!accept(known_.block)) return false;

  const Group& group = *terms.spec->group;
  Journal& journal = engine_.journal(group);
  const Intake::Receipt receipt = receipts_.front();
  if (known_.wait) {
    const std::shared_ptr<Call> call = connection_.open_call(std::move(to));
    Done stored = wait_for_own_job(*call, receipt, known_.stream);
    journal.when_tried(settling(std::move(stored)));
  } else if (receipt.duplicate || group.pool->paused || group.pool->start_failures > 0) {
    reply_when_settled(journal, to, result_of_one(engine_, *group.pool, receipt));
  } else {
    acknowledge(journal, to, receipt.id);
  }
  return true;
}

bool Submitter::submit_shared(ReplyTo& to) {
  if (!may_share(known_.block)) return false;
  if (!known_.wait) {
    share([this, to, pool = order_.shared_pool()](const std::vector<Intake::Receipt>& receipts,
                                                  const Error* failure) {
      if (failure != nullptr) return connection_.reply(to, "error", failure->json());
      connection_.reply(to, "result", result_of_one(engine_, *pool, receipts.front()));
    });
    return true;
  }
  const std::shared_ptr<Call> call = connection_.open_call(std::move(to));
  call->step_aside();
  share([call, stream = known_.stream](const std::vector<Intake::Receipt>& receipts, const Error* failure) {
    if (failure != nullptr) return call->fail(*failure);
    if (call->is_open()) wait_for_own_job(*call, receipts.front(), stream)(nullptr);
  });
  return true;
}

bool Submitter::submit_many(const Message& message, ReplyTo& to) {
  static const std::vector<std::string_view> names = term_names_and({"args", "jobs", "common_args", "block"});
  const Fields params(message.params);
  params.allow_only(names);
  const JsonView list = params["jobs"] ? params["jobs"] : params["args"];
  if (!list.is_array() || list.text().data() != message.items_of.text().data() ||
      (params["jobs"] && params["args"])) {
    throw Invalid(
        "give either args, an array with one job's args in each item, or jobs, an array of submit's params");
  }
  if (message.items.size() > limits::jobs_per_call) {
    throw Error(ErrorKind::too_large,
                cat("a call may submit ", limits::jobs_per_call, " jobs at most; split it"));
  }
  if (params["key"] && message.items.size() > 1)
    throw Invalid("key: it would let only one of these jobs in; give each its own, in jobs");

  std::deque<Terms> terms;
  order_each(message, terms, false);
  if (order_.shared_pool() != nullptr) {
    if (!may_share(params.flag("block"))) return false;
    share([this, to, group = terms.front().spec->group](const std::vector<Intake::Receipt>& receipts,
                                                        const Error* failure) {
      if (failure != nullptr) return connection_.reply(to, "error", failure->json());
      connection_.reply(to, "result", result_of_many(engine_, group, receipts));
    });
    return true;
  }
  const auto is_durable = [](const Terms& each) { return each.spec->group->key.durable; };
  // All or none needs a single commit.
  if (std::ranges::any_of(terms, is_durable) && !std::ranges::all_of(terms, is_durable))
    order_each(message, terms, true);
  if (!accept(params.flag("block"))) return false;

  const Group* group = terms.empty() ? nullptr : terms.front().spec->group;
  reply_when_settled(group == nullptr ? engine_.disk : engine_.journal(*group), to,
                     result_of_many(engine_, group, receipts_));
  if (receipts_.size() > limits::jobs_per_call / 10) {
    order_ = {};
    receipts_ = {};
  }
  return true;
}

void Submitter::order_each(const Message& message, std::deque<Terms>& terms, bool force_durable) {
  static const std::vector<std::string_view> names = term_names_and({"args"});
  const Fields params(message.params);
  const JsonView common = params["common_args"];
  const bool each_has_terms = static_cast<bool>(params["jobs"]);
  order_.clear();
  order_.is_list = true;
  terms.clear();
  if (!each_has_terms) terms.emplace_back(engine_, connection_.caller(), params, force_durable);

  std::string last_text;
  for (std::int64_t index = 0; JsonView item : message.items) {
    try {
      if (each_has_terms) {
        std::vector<JsonView::Member> members = item.members();
        item = split_off_args(members, scratch_);
        if (terms.empty() || scratch_ != last_text) {
          Fields(members).allow_only(names);
          members.insert(members.begin(), message.params.begin(), message.params.end());
          terms.emplace_back(engine_, connection_.caller(), Fields(members), force_durable);
          last_text = scratch_;
        }
      }
      order_.add(terms.back(), item, common);
    } catch (const std::runtime_error& failure) {
      throw Error::from(failure).of_item(index);
    }
    ++index;
  }
}

bool Submitter::accept(bool block) {
  waits_for_room_ = false;
  if (!knows_parents()) return false;
  static const Intake::Parents none;
  std::optional<Result<Intake::Parents>> parents = std::exchange(parents_, std::nullopt);
  const std::shared_ptr<void> memory = std::move(failure_memory_);
  receipts_.clear();
  if (engine_.intake.accept(order_, connection_.caller(), block, parents ? parents->value() : none, receipts_,
                            {connection_.retry(), connection_.weak_from_this()}))
    return true;
  waits_for_room_ = block;
  return false;
}

bool Submitter::may_share(bool block) {
  const bool has_room =
      engine_.intake.may_share(order_, block, {connection_.retry(), connection_.weak_from_this()});
  waits_for_room_ = !has_room && block;
  return has_room;
}

void Submitter::share(Shared answer) {
  const auto receipts = std::make_shared<std::vector<Intake::Receipt>>();
  const Done done =
      settling([receipts, answer = std::move(answer)](const Error* failure) { answer(*receipts, failure); });
  engine_.shared.of(*order_.shared_pool())
      ->submit(order_, nullptr, [receipts, done](Result<std::vector<Intake::Receipt>> result) {
        if (result.error() == nullptr) *receipts = std::move(result.value());
        done(result.error());
      });
}

/// The store is asked about the jobs in `after` only if some have finished.
bool Submitter::knows_parents() {
  if (parents_ || !order_.has_parents()) return true;
  const std::vector<JobId> ids = order_.parents();
  if (std::ranges::all_of(ids, [&](JobId id) { return engine_.scheduler.jobs().find(id) != nullptr; }))
    return true;
  failure_memory_ = engine_.recorder.remember_failures();
  find_standings(engine_, ids, [this, alive = connection_.weak_from_this()](Result<Standings> result) {
    if (alive.expired()) return;
    parents_ = std::move(result);
    connection_.retry()();
  });
  return false;
}

void Submitter::acknowledge(Journal& journal, ReplyTo& to, JobId id) {
  if (!acks_ || acks_->journal != &journal || acks_->commit != journal.commit_number()) {
    acks_ = std::make_shared<Acks>(Acks{&journal, journal.commit_number(), {}});
    journal.when_submitted(settling([this, acks = acks_](const Error* failure) {
      std::string text = failure != nullptr ? failure->json() : "";
      for (const auto& [reply_to, job] : std::exchange(acks->replies, {})) {
        if (failure == nullptr) append_all(text.assign(R"({"id":)"), job, '}');
        connection_.reply(reply_to, failure != nullptr ? "error" : "result", text);
      }
    }));
  }
  acks_->replies.emplace_back(std::move(to), id);
}

void Submitter::reply_when_settled(Journal& journal, ReplyTo& to, std::string result) {
  journal.when_tried(settling([this, to = std::move(to), result = std::move(result)](const Error* failure) {
    connection_.reply(to, failure != nullptr ? "error" : "result",
                      failure != nullptr ? failure->json() : result);
  }));
}

Done Submitter::settling(Done done) {
  ++unsettled_;
  return [this, alive = connection_.weak_from_this(), done = std::move(done)](const Error* failure) {
    if (alive.expired()) return;
    done(failure);
    if (--unsettled_ > 0) return;
    connection_.send();  // Before the jobs start, so that the client can go on meanwhile.
    if (std::exchange(settling_awaited_, false)) connection_.retry()();
  };
}

bool Submitter::is_settled() {
  waits_for_room_ = false;
  settling_awaited_ = unsettled_ > 0;
  return unsettled_ == 0;
}

}  // namespace poold
