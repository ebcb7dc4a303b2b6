// The stream loses messages only at its front. A `trim` record first says where the front will be, and
// carries what a daemon that begins there could not know.

#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/job_options.hpp"
#include "daemon/shared/index.hpp"

namespace poold::jetstream {
namespace {

/// So that a daemon which is a little behind, or a submitter who waits, still finds an outcome.
constexpr Duration least_age = std::chrono::seconds{3};
constexpr std::size_t moved_at_once = 10'000;
/// Of those whose jobs are all gone, the newest keep their totals.
constexpr std::size_t batches_remembered = 200;

}  // namespace

/// Calls `visit(id, entry)` in the order of the jobs' present messages, while it returns true.
template <class Visit>
void Index::scan_by_ticket(Visit visit) {
  // A job that was issued again lies beyond its number.
  std::map<Sequence, JobId> later;
  bool goes_on = true;
  const auto visit_later = [&](Sequence below) {
    for (; goes_on && !later.empty() && later.begin()->first < below; later.erase(later.begin()))
      goes_on = visit(later.begin()->second, *find(later.begin()->second));
  };
  entries_.scan_up(JobId{}, [&](JobId id, const Entry& entry) {
    if (raw(entry.ticket) > number_of(id)) return later.emplace(entry.ticket, id).second;
    visit_later(entry.ticket);
    return goes_on = goes_on && visit(id, entry);
  });
  visit_later(Sequence{numbers_per_home});
}

TrimPlan Index::plan_trim(const RetentionRules& rules, Duration slack, Sequence position) {
  // A tenth more than it must, so that trims are rare.
  const bool is_over = finished_.bytes > rules.most_bytes || finished_.jobs > rules.most_jobs;
  Usage excess;
  if (is_over)
    excess = {finished_.jobs - *rules.most_jobs / 10 * 9, finished_.bytes - rules.most_bytes / 10 * 9};
  const WallTime settled = server_time() - least_age;

  TrimPlan plan{.floor = after(position)};
  bool is_due = false;
  std::vector<JobId> waiting;
  std::int64_t all_waiting = 0;
  std::int64_t passed = 0;
  scan_by_ticket([&](JobId id, const Entry& entry) {
    const bool is_too_much = excess.jobs > 0 || excess.bytes > 0 || entry.is_forgotten;
    const bool may_go = is_final(entry.state) && entry.time < settled && !holds_key(id, settled);
    if (may_go && (is_too_much || entry.time < rules.finished_before)) {
      excess = {excess.jobs - 1, excess.bytes - entry.bytes};
      is_due |= is_too_much || entry.time < rules.finished_before - slack;
      if (waiting.empty() || ++passed <= 2 * all_waiting || !is_due) return true;
      plan.in_the_way = waiting;  // Moving them frees more than it costs.
      return false;
    }
    plan.floor = std::min(plan.floor, entry.ticket);
    if (entry.is_waiting() && waiting.size() < moved_at_once) waiting.push_back(id);
    return entry.is_waiting() && 2 * ++all_waiting < finished_.jobs;
  });
  plan.floor = allowed_floor(plan.floor);
  if (is_due && plan.floor > floor_) plan.record = trim_record(plan.floor);
  return plan;
}

Sequence Index::allowed_floor(Sequence floor) const {
  for (auto each = voids_.rbegin();; floor = Sequence{raw(floor) - 1}) {
    for (; each != voids_.rend() && each->first >= floor; ++each) floor = std::min(floor, each->second);
    if (!spent_floors_.contains(floor)) return floor;
  }
}

std::vector<JobId> Index::jobs_below(Sequence floor) {
  std::vector<JobId> ids;
  entries_.scan_up(JobId{}, [&](JobId id, const Entry& entry) {
    if (entry.ticket < floor) ids.push_back(id);
    return number_of(id) < raw(floor);
  });
  return ids;
}

JsonObject Index::trim_record(Sequence floor) {
  const std::vector<JobId> ids = jobs_below(floor);
  if (ids.empty()) return {};
  Totals totals = trimmed_;
  for (const JobId id : ids) ++totals[find(id)->group][find(id)->state];

  std::vector<std::pair<Group*, Tally>> newest_first(totals.begin(), totals.end());
  std::ranges::sort(newest_first, std::greater(), [](const auto& total) { return total.first->id; });
  std::map<std::tuple<std::string, Uid, std::string>, Tally> kept;
  for (std::size_t batches = 0; const auto& [group, tally] : newest_first) {
    const bool is_remembered = group->tally.by_state != tally.by_state ||
                               (group->batch != nullptr && ++batches <= batches_remembered);
    kept[{group->key.handler, group->key.owner, is_remembered ? group->key.batch : ""}].add(tally, +1);
  }
  std::vector<JsonObject> rows;
  for (const auto& [key, tally] : kept) {
    JsonObject& row = rows.emplace_back()
                          .add("handler", std::get<0>(key))
                          .add("owner", std::get<1>(key))
                          .add_given("batch", std::get<2>(key));
    for (const State state : final_states) row.add_given(name_of(state), tally[state]);
  }
  std::vector<JsonObject> runs;
  for (const auto& [name, run] : runs_) runs.push_back(run_json(run));

  JsonObject record = record_of("trim");
  record.add("from", floor_)
      .add("floor", floor)
      .add("count", ids.size())
      .add("totals", rows)
      .add("runs", runs);
  return add_pause(record, pause_).add("pause_set_by", pause_set_by_);
}

void Index::trim(const Fields& record) {
  const Sequence floor = record.require("floor", read_sequence);
  const std::vector<JobId> ids = jobs_below(floor);
  // The one that made this daemon's origin needs no judging. Any other counts only if nothing came between.
  const auto is_finished = [this](JobId id) { return is_final(find(id)->state); };
  const bool made_origin = floor == origin_ && !knows_trim_;
  if (!made_origin &&
      (record.require("from", read_sequence) != floor_ || floor <= floor_ || floor > effect_.sequence ||
       record.integer("count", 0, numbers_per_home) != std::ssize(ids) || allowed_floor(floor) != floor ||
       !std::ranges::all_of(ids, is_finished))) {
    if (floor > floor_) spent_floors_.insert(floor);
    return;
  }

  Totals totals;
  for (const JsonView row : record["totals"].items()) {
    const auto members = row.members();
    const Fields fields(members);
    const std::string handler = fields.string("handler").value_or("");
    check_name(handler);
    Tally& tally = totals[&group_of(handler, fields.read("batch", read_name).value_or(""),
                                    static_cast<Uid>(fields.integer("owner", 0, UINT32_MAX).value_or(0)))];
    for (const State state : final_states)
      tally[state] += fields.integer(name_of(state), 0, numbers_per_home).value_or(0);
  }
  std::vector<SharedPool::ScheduleRun> runs;
  for (const JsonView run : record["runs"].items()) runs.push_back(read_run(run));
  const SharedPool::Pause pause = read_pause(record);
  if (const Sequence set_by = record.require("pause_set_by", read_sequence); set_by > pause_set_by_) {
    pause_ = pause;
    pause_set_by_ = set_by;
  }
  for (SharedPool::ScheduleRun& run : runs) {
    run.job = id_of(number_of(run.job));
    runs_.try_emplace(run.name, run);
  }

  replace_totals(std::move(totals), ids);
  voids_.erase(voids_.begin(), voids_.lower_bound(floor));
  spent_floors_.erase(spent_floors_.begin(), spent_floors_.lower_bound(floor));
  floor_ = floor;
  knows_trim_ = true;
  effect_.count = 1;
}

}  // namespace poold::jetstream
